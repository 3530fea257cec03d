-- How many bids each person made in a visit, which ends after 10 quiet seconds.
SELECT bidder, COUNT(*) AS bids, window_start, window_end
FROM SESSION(bid, dateTime, INTERVAL '10' SECOND)
GROUP BY bidder, window_start, window_end;
