import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;

public class Words {
    public static void main(String[] arguments) throws Exception {
        System.out.println(Files.readAllLines(Path.of(arguments[0])).parallelStream().limit(30000)
            .flatMap(line -> Arrays.stream(line.split(" "))).distinct().count());
    }
}
