"""Chooses the settings that a query runs under."""

from __future__ import annotations

from test.harness.libpq import Connection

from .model import Dice
from .schema import READER

Settings = dict[str, str]

# Each setting, how often it is changed, and the values that it then takes.
_VARIED: list[tuple[str, float, list[str]]] = [
    ("cbo.force_rewrites", 0.6, ["on"]),  # These tables are too small to earn most rewrites.
    ("cbo.force_variant", 0.75, ["1", "2", "3", "4"]),
    ("cbo.decorrelation", 0.1, ["off"]),  # A rewrite may take away the next one's chance.
    ("cbo.not_in_anti_join", 0.1, ["off"]),
    ("cbo.semi_join_introduction", 0.1, ["off"]),
    ("cbo.compute_query_using_stats", 0.1, ["off"]),
    ("cbo.semijoin_reduction", 0.1, ["off"]),
    ("cbo.dynamic_partition_pruning", 0.1, ["off"]),
    ("cbo.materializedview_rewriting", 0.02, ["off"]),
    ("cbo.estimator", 0.3, ["hive", "postgres"]),
    # With cbo.force_rewrites, it also makes joins conditional and queries start over.
    ("cbo.estimate_factor", 0.3, ["0.001", "0.001", "1000"]),
    ("cbo.smalltable_size", 0.1, ["1kB"]),
    ("cbo.reexecution_overlay", 0.15, ["enable_nestloop = off", "work_mem = 64kB"]),
    ("cbo.join_shape", 0.2, ["left_deep"]),
    ("cbo.exhaustive_limit", 0.3, ["0", "2", "4"]),
    ("cbo.planning_budget", 0.1, ["0", "1", "5"]),
    ("cbo.costmodel_extended", 0.25, ["off"]),
    ("cbo.sampling_effort", 0.7, ["0", "100", "1e6", "1e6", "1e6"]),
    ("cbo.sample_rows", 0.1, ["0", "3"]),
    ("cbo.dynamic_sampling", 0.15, ["off"]),
    ("cbo.sample_user_functions", 0.3, ["on"]),
    ("cbo.fetch_column_stats", 0.05, ["off"]),
    ("cbo.fetch_bitvector", 0.1, ["off"]),
    ("cbo.correlated_multi_key_joins", 0.2, ["off", "backoff"]),
    ("cbo.auto_convert_join", 0.04, ["off"]),
    ("cbo.mapjoin_size", 0.1, ["0", "1kB", "1GB"]),
    ("cbo.bucket_mapjoin", 0.1, ["off"]),
    ("cbo.sortmerge_join", 0.1, ["off"]),
    ("enable_hashjoin", 0.12, ["off"]),
    ("enable_mergejoin", 0.08, ["off"]),
    ("enable_nestloop", 0.08, ["off"]),
    ("enable_seqscan", 0.12, ["off"]),
    ("enable_indexscan", 0.05, ["off"]),
    ("enable_material", 0.05, ["off"]),
    ("enable_memoize", 0.05, ["off"]),
    ("enable_hashagg", 0.08, ["off"]),
    ("enable_sort", 0.05, ["off"]),
    ("enable_partitionwise_join", 0.3, ["on"]),
    ("enable_partitionwise_aggregate", 0.2, ["on"]),
    ("join_collapse_limit", 0.06, ["1", "3"]),
    ("from_collapse_limit", 0.04, ["1", "3"]),
    ("geqo_threshold", 0.03, ["2"]),
    ("work_mem", 0.1, ["64kB"]),
    ("random_page_cost", 0.2, ["0.01"]),
    ("plan_cache_mode", 0.5, ["force_generic_plan"]),
    ("role", 0.3, [READER]),
]

# Each other boolean setting of pg_cbo is turned round this often, but for those that must not be.
_SWITCH_SHARE = 0.04
_NEVER_SWITCHED = ["cbo.enable", "cbo.show_warnings"]

# Starting workers takes longer than most of these queries, so most parallel plans get none.
_PARALLEL_SHARE = 0.06
_WORKERS_SHARE = 0.1
_PARALLEL = {
    "parallel_setup_cost": "0",
    "parallel_tuple_cost": "0",
    "min_parallel_table_scan_size": "0",
    "min_parallel_index_scan_size": "0",
}

# Joins are generated to be small in the order written, and a search takes longer than they do.
_AS_WRITTEN = {
    "join_collapse_limit": "1",
    "from_collapse_limit": "1",
    "geqo_threshold": "7",
    "geqo_effort": "1",
    "max_parallel_workers_per_gather": "0",
}
_AFFECT_ANSWER = ["role"]


def other_switches(connection: Connection) -> Settings:
    """The boolean settings that are not listed here, each with the value that it has not."""
    listed = [*_NEVER_SWITCHED, *(name for name, _, _ in _VARIED)]
    rows = connection.execute(
        "SELECT name, setting FROM pg_settings WHERE name LIKE 'cbo.%' AND vartype = 'bool' "
        "AND context = 'user' ORDER BY name"
    )
    return {
        str(name): "off" if value == "on" else "on" for name, value in rows if name not in listed
    }


def generate_settings(dice: Dice, switches: Settings) -> Settings:
    settings = {name: dice.choice(values) for name, share, values in _VARIED if dice.chance(share)}
    switch_dice = Dice(f"switches {dice.random()}")  # A new setting must not change the queries.
    settings.update(item for item in switches.items() if switch_dice.chance(_SWITCH_SHARE))
    if dice.chance(_PARALLEL_SHARE):
        settings.update(_PARALLEL, max_parallel_workers="2" if dice.chance(_WORKERS_SHARE) else "0")
    return settings


def reference_settings(settings: Settings) -> Settings:
    """Those under which PostgreSQL finds the same answer soonest."""
    return {**_AS_WRITTEN, **{name: settings[name] for name in _AFFECT_ANSWER if name in settings}}
