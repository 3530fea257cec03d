-- Deployed at every site. It follows the logs as they grow and rotate. health.sql takes no line out of the site,
-- but with share = 'all' another member's query could.
CREATE TABLE requests (
  ts          TIMESTAMP,
  service     VARCHAR,
  status      BIGINT,
  duration_ms DOUBLE,
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH (path = 'logs/*.log', format = 'json', follow = 'true', share = 'all');
