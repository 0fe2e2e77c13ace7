/** A compiled method is discarded while it is in a call, because a subclass gets loaded. */
public class Discarded {
    static class Base {
        int value() { return 1; }
    }

    static class Late extends Base {
        int value() { return 2; }
    }

    static long work(boolean isLast) {
        if (!isLast)
            return 0;
        long seed = new Late().value();
        for (int i = 0; i < 15000000; i++)
            seed = seed * 31 + (seed >>> 7);
        return seed;
    }

    static long inner(Base base, boolean isLast) {
        return base.value() + work(isLast);
    }

    public static void main(String[] arguments) {
        Base base = new Base();
        long sum = 0;
        for (int i = 0; i < 20000; i++)
            sum += inner(base, false);
        System.out.println(sum + inner(base, true));
    }
}
