import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Executors;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Closes orders as they fall due.
 *
 * <pre>
 * java OrderTimeout.java 8080
 * dq work orders --concurrency 8 --post http://127.0.0.1:8080/close
 * </pre>
 */
public final class OrderTimeout {
    private static final Pattern PAYLOAD = Pattern.compile("\\{\"order\": ?(\\d+)}");

    public static void main(String[] args) throws IOException {
        InetSocketAddress address = new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(args[0]));
        HttpServer server = HttpServer.create(address, 0);
        server.createContext("/close", OrderTimeout::closeOrder);
        server.setExecutor(Executors.newCachedThreadPool());
        server.start();
    }

    /** An exception closes the connection, and the job is retried. */
    private static void closeOrder(HttpExchange exchange) throws IOException {
        try (exchange) {
            Matcher payload = PAYLOAD.matcher(new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8));
            if (!payload.matches()) {
                byte[] reason = "not an order".getBytes(StandardCharsets.UTF_8);
                exchange.sendResponseHeaders(422, reason.length);
                exchange.getResponseBody().write(reason);
                return;
            }
            // A job can run twice, so a real service closes the order only if its database has it as unpaid.
            System.out.println("closed " + payload.group(1) + " at attempt " + exchange.getRequestHeaders().getFirst("DQ-Attempt"));
            exchange.sendResponseHeaders(204, -1);
        }
    }
}
