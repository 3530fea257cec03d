-- Deployed at every plant. Each reads its own broker, and sends alerts.sql only partial aggregates.
CREATE TABLE readings (
  topic   VARCHAR,  -- machines/MODEL/SERIAL/temperature
  celsius DOUBLE,
  ts      TIMESTAMP,
  WATERMARK FOR ts AS ts - INTERVAL '2' SECOND
) WITH (
  connector = 'mqtt', url = '${MQTT_URL}',
  topic = 'machines/+/+/temperature', topic_column = 'topic',
  share = 'all'
);
