-- How many bids of each person arrived in each 10 seconds of the node's own clock.
SELECT bidder, COUNT(*) AS bids, window_start, window_end
FROM TUMBLE(bid, _time, INTERVAL '10' SECOND)
GROUP BY bidder, window_start, window_end;
