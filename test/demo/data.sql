-- A parcel carrier. As in real data, columns depend on each other and a few keys own most rows.
SELECT setseed(0.5);

CREATE TABLE countries AS
SELECT n AS id, 'country ' || n AS name FROM generate_series(1, 20) n;

-- A depot's city decides its region, time zone, currency and language.
CREATE TABLE depots AS
SELECT n AS id, 'city ' || n % 40 AS city, 'region ' || n % 5 AS region,
       'zone ' || n % 5 AS time_zone, 'currency ' || n % 5 AS currency,
       'language ' || n % 5 AS language, 1 + n % 20 AS country_id
FROM generate_series(1, 2000) n;

CREATE TABLE drivers AS
SELECT n AS id, 'driver ' || n AS name, 1 + n % 2000 AS depot_id
FROM generate_series(1, 8000) n;

-- The ten shippers with a national contract send half of all parcels.
CREATE TABLE shippers AS
SELECT n AS id, 'shipper ' || n AS name, 1 + n % 20 AS country_id,
       CASE WHEN n <= 10 THEN 'national' ELSE 'standard' END AS contract
FROM generate_series(1, 20000) n;

CREATE TABLE recipients AS
SELECT n AS id, 'recipient ' || n AS name, 1 + n % 20 AS country_id,
       'P' || n % 500 AS postcode
FROM generate_series(1, 50000) n;

CREATE TABLE services AS
SELECT n AS id, 'service ' || n AS name FROM generate_series(1, 8) n;

CREATE TABLE parcels AS
SELECT n AS id,
       1 + floor(random() * CASE WHEN random() < 0.5 THEN 10 ELSE 20000 END)::int AS shipper_id,
       1 + floor(random() * 50000)::int AS recipient_id,
       1 + floor(random() * 2000)::int AS origin_id,
       1 + floor(random() * 8000)::int AS driver_id,
       1 + floor(random() ^ 2 * 8)::int AS service_id,
       date '2024-01-01' + n / 1100 AS sent_on,
       1 + floor(random() ^ 3 * 30000)::int AS grams
FROM generate_series(1, 400000) n;

CREATE TABLE scans AS
SELECT p.id AS parcel_id, step, 1 + floor(random() * 2000)::int AS depot_id
FROM parcels p, generate_series(1, 3) step;

CREATE TABLE claims AS
SELECT n AS id, 1 + floor(random() * 400000)::int AS parcel_id,
       CASE WHEN n % 400 = 0 THEN 'fraud' WHEN n % 3 = 0 THEN 'lost' ELSE 'damaged' END AS reason,
       10 + floor(random() * 490)::int AS amount
FROM generate_series(1, 20000) n;

ALTER TABLE countries ADD PRIMARY KEY (id);
ALTER TABLE depots ADD PRIMARY KEY (id);
ALTER TABLE drivers ADD PRIMARY KEY (id);
ALTER TABLE shippers ADD PRIMARY KEY (id);
ALTER TABLE recipients ADD PRIMARY KEY (id);
ALTER TABLE services ADD PRIMARY KEY (id);
ALTER TABLE parcels ADD PRIMARY KEY (id);
ALTER TABLE claims ADD PRIMARY KEY (id);
CREATE INDEX ON parcels (shipper_id);
CREATE INDEX ON parcels (recipient_id);
CREATE INDEX ON parcels (origin_id);
CREATE INDEX ON scans (parcel_id);
CREATE INDEX ON claims (parcel_id);

VACUUM ANALYZE;
