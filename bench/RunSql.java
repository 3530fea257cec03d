import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;

/** Runs declarations and then one query in this JVM. Arguments: output directory, statements. */
public class RunSql {
    public static void main(String[] args) throws Exception {
        Configuration settings = new Configuration();
        settings.setString("execution.runtime-mode", "streaming");
        settings.setString("parallelism.default", "1");
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("state.backend.type", "hashmap");
        settings.setString("table.local-time-zone", "UTC");
        // A long pause of the collector is no reason to give the job up.
        settings.setString("heartbeat.timeout", "1h");
        for (String key : new String[] {
            "rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
            "taskmanager.host", "taskmanager.bind-host"}) {
            settings.setString(key, "127.0.0.1");
        }
        settings.setString("rest.bind-port", "0");

        TableEnvironment flink = TableEnvironment.create(settings);
        for (int i = 1; i < args.length - 1; i++) {
            flink.executeSql(args[i]);
        }
        Table query = flink.sqlQuery(args[args.length - 1]);
        query.executeInsert(TableDescriptor.forConnector("filesystem").option("path", args[0]).format("json").build()).await();
        System.exit(0);
    }
}
