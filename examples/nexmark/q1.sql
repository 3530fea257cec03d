-- Every bid, with its price turned from dollars into euros.
SELECT auction, bidder, price * 0.908 AS euros, dateTime, extra FROM bid;
