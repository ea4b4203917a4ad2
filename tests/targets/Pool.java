import java.util.concurrent.Executors;
import java.util.concurrent.ThreadPoolExecutor;

/** An ordinary Java program with an idle pool. */
public class Pool {
    public static void main(String[] args) throws Exception {
        ((ThreadPoolExecutor) Executors.newFixedThreadPool(4)).prestartAllCoreThreads();
        System.out.println("ready");
        System.in.read();
        System.exit(0);
    }
}
