"""TPC-H and TPC-DS, generated on first use into the layout of any other data set."""

from __future__ import annotations

import re
import shutil
from datetime import date
from pathlib import Path

from bench import duck
from bench.workload import DataSet
from test.harness import system

SCALE_FACTOR = 1

PRIMARY_KEYS = {
    "tpch": {
        "customer": "c_custkey",
        "lineitem": "l_orderkey, l_linenumber",
        "nation": "n_nationkey",
        "orders": "o_orderkey",
        "part": "p_partkey",
        "partsupp": "ps_partkey, ps_suppkey",
        "region": "r_regionkey",
        "supplier": "s_suppkey",
    },
    "tpcds": {
        "call_center": "cc_call_center_sk",
        "catalog_page": "cp_catalog_page_sk",
        "catalog_returns": "cr_item_sk, cr_order_number",
        "catalog_sales": "cs_item_sk, cs_order_number",
        "customer": "c_customer_sk",
        "customer_address": "ca_address_sk",
        "customer_demographics": "cd_demo_sk",
        "date_dim": "d_date_sk",
        "household_demographics": "hd_demo_sk",
        "income_band": "ib_income_band_sk",
        "inventory": "inv_date_sk, inv_item_sk, inv_warehouse_sk",
        "item": "i_item_sk",
        "promotion": "p_promo_sk",
        "reason": "r_reason_sk",
        "ship_mode": "sm_ship_mode_sk",
        "store": "s_store_sk",
        "store_returns": "sr_item_sk, sr_ticket_number",
        "store_sales": "ss_item_sk, ss_ticket_number",
        "time_dim": "t_time_sk",
        "warehouse": "w_warehouse_sk",
        "web_page": "wp_web_page_sk",
        "web_returns": "wr_item_sk, wr_order_number",
        "web_sales": "ws_item_sk, ws_order_number",
        "web_site": "web_site_sk",
    },
}

FACT_DATE_KEYS = {
    "catalog_returns": "cr_returned_date_sk",
    "catalog_sales": "cs_sold_date_sk",
    "inventory": "inv_date_sk",
    "store_returns": "sr_returned_date_sk",
    "store_sales": "ss_sold_date_sk",
    "web_returns": "wr_returned_date_sk",
    "web_sales": "ws_sold_date_sk",
}
# Sales span 1998 to 2002, and returns trail them into 2003.
FACT_YEARS = range(1998, 2004)
# A TPC-DS date key is the Julian day number, which is Python's ordinal plus this.
JULIAN_DAY_OFFSET = 1_721_425


def _add_primary_key(table: str, columns: str) -> str:
    return f"ALTER TABLE {table} ADD PRIMARY KEY ({columns});\n"


class Generated(DataSet):
    def materialize(self) -> None:
        if self.folder.exists():
            return
        kind = self.folder.name
        system.say(f"generating {kind} at scale factor {SCALE_FACTOR} in {self.folder}")
        partial = self.folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        duck.generate(kind, SCALE_FACTOR, partial)
        keys = [_add_primary_key(*key) for key in PRIMARY_KEYS[kind].items()]
        (partial / "indexes.sql").write_text("".join(keys))
        partial.rename(self.folder)


def _monthly_partitions(table: str) -> list[str]:
    months = [date(year, month, 1) for year in FACT_YEARS for month in range(1, 13)]
    bounds = [day.toordinal() + JULIAN_DAY_OFFSET for day in [*months, date(FACT_YEARS.stop, 1, 1)]]
    partitions = [
        f"CREATE TABLE {table}_{month:%Y_%m} PARTITION OF {table} "
        f"FOR VALUES FROM ({low}) TO ({high});\n"
        for month, low, high in zip(months, bounds, bounds[1:])
    ]
    return [*partitions, f"CREATE TABLE {table}_undated PARTITION OF {table} DEFAULT;\n"]


class PartitionedByMonth(Generated):
    is_variant = True

    def schema(self) -> str:
        schema = self.portable_schema()
        for table, key in FACT_DATE_KEYS.items():
            definition = rf"(CREATE TABLE {table} \([^;]*);"
            schema = re.sub(definition, rf"\1 PARTITION BY RANGE ({key});", schema)
            schema += "".join(_monthly_partitions(table))
        return schema

    def indexes(self) -> str:
        # A partitioned table's primary key must hold its partition key, and most of these
        # are nullable. Such a table gets a plain index on the same columns.
        return "".join(
            f"CREATE INDEX ON {table} ({columns});\n"
            if table in FACT_DATE_KEYS and FACT_DATE_KEYS[table] not in columns
            else _add_primary_key(table, columns)
            for table, columns in PRIMARY_KEYS["tpcds"].items()
        )


def data_sets(cache: Path) -> list[DataSet]:
    root = cache / "generated"
    return [
        Generated("tpch", root / "tpch"),
        Generated("tpcds", root / "tpcds"),
        PartitionedByMonth("tpcds_partitioned", root / "tpcds"),
    ]
