import java.util.Arrays;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** Spark as a peer: count IN OUT, sort IN OUT, or loop IN OUT ROUNDS. Java spares it Python's overhead. */
public class Peer {
    public static void main(String[] args) {
        String in = args[1], out = args[2];
        try (JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName("bench"))) {
            spark.setLogLevel("ERROR");
            switch (args[0]) {
                case "count" -> shuffle(spark.textFile(in).pipe("awk -f map.awk"), 2).pipe("awk -f reduce.awk").saveAsTextFile(out);
                // Nobody would pipe a sort through cat.
                case "sort" -> shuffle(spark.textFile(in), 2).saveAsTextFile(out);
                case "loop" -> loop(spark, in, out, Integer.parseInt(args[3]));
                default -> throw new IllegalArgumentException(args[0]);
            }
        }
    }

    /** Prints the median seconds of a round in the second half, when the JVM is warm. */
    static void loop(JavaSparkContext spark, String in, String out, int rounds) {
        double[] seconds = new double[rounds];
        for (int i = 0; i < rounds; i++) {
            String next = i == rounds - 1 ? out : "tmp/round-" + i;
            long start = System.nanoTime();
            shuffle(spark.textFile(in, 1).pipe("cat"), 1).pipe("cat").saveAsTextFile(next);
            seconds[i] = (System.nanoTime() - start) / 1e9;
            in = next;
        }
        Arrays.sort(seconds, rounds / 2, rounds);
        System.out.println(seconds[rounds * 3 / 4]);
    }

    static JavaRDD<String> shuffle(JavaRDD<String> lines, int reducers) {
        return lines.mapToPair(line -> {
            int tab = line.indexOf('\t');
            return new Tuple2<>(line.substring(0, tab), line.substring(tab));
        }).repartitionAndSortWithinPartitions(new HashPartitioner(reducers)).map(pair -> pair._1() + pair._2());
    }
}
