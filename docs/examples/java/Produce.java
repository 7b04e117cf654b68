import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.Socket;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.Objects;

/**
 * {@code java Produce.java <order> <delay>} closes the order after the delay, such as 30m.
 *
 * <p>It speaks Redis's protocol itself, so that it needs no build tool. A service sends the same command
 * through its Redis client.
 */
public final class Produce {
    public static void main(String[] args) throws IOException {
        long order = Long.parseLong(args[0]);
        URI url = URI.create(Objects.requireNonNullElse(System.getenv("REDIS_URL"), "redis://127.0.0.1"));
        try (Socket socket = new Socket(url.getHost(), url.getPort() < 0 ? 6379 : url.getPort())) {
            BufferedReader replies = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
            if (url.getUserInfo() != null) {
                String[] login = url.getUserInfo().split(":", 2);
                sendCommand(socket, replies, "AUTH", login[0].isEmpty() ? "default" : login[0], login.length > 1 ? login[1] : "");
            }
            if (url.getPath().length() > 1) {
                sendCommand(socket, replies, "SELECT", url.getPath().substring(1));
            }
            sendCommand(socket, replies, "DQ.PUSH", "orders", "{\"order\":" + order + "}", "ID", "order:" + order, "DELAY", args[1]);
            // After the id's length and the id, the reply has the outcome.
            System.out.println(replies.lines().skip(2).findFirst().orElseThrow().substring(1));
        }
    }

    /** Reads the first line of the reply, and throws if that is an error. */
    private static void sendCommand(Socket socket, BufferedReader replies, String... arguments) throws IOException {
        StringBuilder command = new StringBuilder("*" + arguments.length + "\r\n");
        for (String argument : arguments) {
            command.append('$').append(argument.getBytes(StandardCharsets.UTF_8).length).append("\r\n").append(argument).append("\r\n");
        }
        socket.getOutputStream().write(command.toString().getBytes(StandardCharsets.UTF_8));
        String line = replies.readLine();
        if (line == null || line.startsWith("-")) {
            throw new IOException(arguments[0] + " failed: " + line);
        }
    }
}
