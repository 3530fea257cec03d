-- Every bid, with the desk that looks after its auction, from a static file.
CREATE TABLE desk (digit BIGINT, name VARCHAR) WITH (connector = 'file', path = 'desks.csv');

SELECT b.auction, b.bidder, b.price, b.dateTime, d.name AS desk
FROM bid b JOIN desk d ON d.digit = b.auction % 10;
