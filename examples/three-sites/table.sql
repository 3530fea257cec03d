-- Generated CPU readings: far more than a quarter of a core can take.
CREATE TABLE cpu (host VARCHAR, busy DOUBLE) WITH (
  connector = 'generator', rate = 8000000, share = 'all',
  fields.host = 'keys(''n'', 12)', fields.busy = 'uniform(0, 100)'
);
