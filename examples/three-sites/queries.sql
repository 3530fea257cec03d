-- Eight queries ask for the idlest host of each second. All of them read oslo,
-- and six can also get rows from lima or pune.
CREATE VIEW at_oslo AS SELECT _site AS site, host, busy, _time FROM oslo.cpu;
CREATE VIEW at_oslo_lima AS SELECT * FROM at_oslo UNION ALL SELECT _site, host, busy, _time FROM lima.cpu;
CREATE VIEW at_oslo_pune AS SELECT * FROM at_oslo UNION ALL SELECT _site, host, busy, _time FROM pune.cpu;

CREATE VIEW idlest_oslo AS
SELECT window_end, site, host, AVG(100 - busy) AS free, MARGIN(AVG(100 - busy)) AS give_or_take
FROM TUMBLE(at_oslo, _time, INTERVAL '1' SECOND)
GROUP BY window_start, window_end, site, host ORDER BY free DESC LIMIT 1;

CREATE VIEW idlest_oslo_lima AS
SELECT window_end, site, host, AVG(100 - busy) AS free, MARGIN(AVG(100 - busy)) AS give_or_take
FROM TUMBLE(at_oslo_lima, _time, INTERVAL '1' SECOND)
GROUP BY window_start, window_end, site, host ORDER BY free DESC LIMIT 1;

CREATE VIEW idlest_oslo_pune AS
SELECT window_end, site, host, AVG(100 - busy) AS free, MARGIN(AVG(100 - busy)) AS give_or_take
FROM TUMBLE(at_oslo_pune, _time, INTERVAL '1' SECOND)
GROUP BY window_start, window_end, site, host ORDER BY free DESC LIMIT 1;

CREATE QUERY oslo_1 AS SELECT * FROM idlest_oslo;
CREATE QUERY oslo_2 AS SELECT * FROM idlest_oslo;
CREATE QUERY with_lima_1 AS SELECT * FROM idlest_oslo_lima;
CREATE QUERY with_lima_2 AS SELECT * FROM idlest_oslo_lima;
CREATE QUERY with_lima_3 AS SELECT * FROM idlest_oslo_lima;
CREATE QUERY with_pune_1 AS SELECT * FROM idlest_oslo_pune;
CREATE QUERY with_pune_2 AS SELECT * FROM idlest_oslo_pune;
CREATE QUERY with_pune_3 AS SELECT * FROM idlest_oslo_pune;
