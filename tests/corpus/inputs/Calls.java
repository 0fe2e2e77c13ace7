/** A compiled method calls another through one that is interpreted. */
public class Calls {
    static long inner(long seed) {
        for (int i = 0; i < 2000; i++)
            seed = seed * 31 + (seed >>> 7);
        return seed;
    }

    static long middle(long seed, long a, long b) {
        long c = a + b, d = a - b;
        return inner(seed) + c * d;
    }

    static long outer(long seed) {
        return middle(seed, seed + 1, 2) + 1;
    }

    public static void main(String[] arguments) {
        long seed = 1;
        for (int i = 0; i < 200000; i++)
            seed = outer(seed);
        System.out.println(seed);
    }
}
