-- Every bid, unchanged: the cost of reading and writing alone.
SELECT auction, bidder, price, dateTime, extra FROM bid;
