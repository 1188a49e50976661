-- The views of the dashboard target. A blank line ends a statement.

CREATE MATERIALIZED VIEW store_month_category AS
SELECT d_year, d_qoy, d_moy, i_category, ss_store_sk,
       count(*) AS lines, count(ss_quantity) AS counted_quantities, sum(ss_quantity) AS quantity,
       count(ss_net_paid) AS counted_payments, sum(ss_net_paid) AS paid,
       sum(ss_net_profit) AS profit, min(ss_sales_price) AS lowest, max(ss_sales_price) AS highest
FROM store_sales
JOIN date_dim ON d_date_sk = ss_sold_date_sk
JOIN item ON i_item_sk = ss_item_sk
GROUP BY d_year, d_qoy, d_moy, i_category, ss_store_sk

CREATE MATERIALIZED VIEW store_day AS
SELECT ss_sold_date_sk, ss_store_sk, count(*) AS lines, sum(ss_quantity) AS quantity,
       sum(ss_net_paid) AS paid, sum(ss_coupon_amt) AS coupons,
       count(DISTINCT ss_ticket_number) AS tickets
FROM store_sales
GROUP BY ss_sold_date_sk, ss_store_sk

CREATE MATERIALIZED VIEW web_month_category AS
SELECT d_year, d_moy, i_category, count(*) AS lines, sum(ws_quantity) AS quantity,
       sum(ws_net_paid) AS paid, sum(ws_net_profit) AS profit
FROM web_sales, date_dim, item
WHERE ws_sold_date_sk = d_date_sk AND ws_item_sk = i_item_sk AND d_year >= 1999
GROUP BY d_year, d_moy, i_category

CREATE MATERIALIZED VIEW team_batting AS
SELECT b.yearid, b.teamid, t.lgid, t.franchid, count(*) AS stints, sum(b.ab) AS at_bats,
       sum(b.h) AS hits, count(b.hr) AS counted_homers, sum(b.hr) AS homers,
       max(b.hr) AS most_homers, sum(b.sb) AS steals
FROM batting b
JOIN teams t ON t.yearid = b.yearid AND t.teamid = b.teamid
GROUP BY b.yearid, b.teamid, t.lgid, t.franchid

CREATE MATERIALIZED VIEW country_batting AS
SELECT p.birthcountry, b.yearid, count(*) AS stints, count(DISTINCT b.playerid) AS players,
       sum(b.ab) AS at_bats, sum(b.h) AS hits, sum(b.hr) AS homers
FROM batting b
JOIN people p USING (playerid)
GROUP BY p.birthcountry, b.yearid
