import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.logging.Logger;

/** A service whose start is as deeply nested as a framework's. */
public class Shop {
    static String setting(String name, String otherwise) {
        return System.getenv().getOrDefault(name, otherwise);
    }

    static <T> T create(String bean, int depth, Callable<T> factory) {
        if (depth > 0) return create(bean, depth - 1, factory);
        var task = new FutureTask<>(factory);
        task.run();
        try {
            return task.get();
        } catch (Exception error) {
            throw new IllegalStateException("Error creating bean '" + bean + "'", error);
        }
    }

    public static void main(String[] arguments) throws Exception {
        Logger.getLogger("shop").info("Starting Shop");
        var cache = new ArrayList<byte[]>();
        while (cache.size() < Integer.parseInt(setting("CACHE_MB", "1"))) cache.add(new byte[1 << 20]);
        create("server", 30, () -> create("pool", 30, () -> Integer.parseInt(setting("POOL_SIZE", "4"))));
        create("server", 30, () -> Files.readAllBytes(Path.of(setting("KEYSTORE", "/etc/passwd"))));
        try (var server = new ServerSocket(8080)) {
            while (true) server.accept().close();
        }
    }
}
