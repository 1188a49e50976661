/* Defines the cbo.* settings. */
#include "postgres.h"

#include <limits.h>

#include "utils/guc.h"
#include "utils/plancache.h"

#include "settings.h"

bool cbo_enable = true;
bool cbo_show_warnings = false;
double cbo_ndv_error = 1.0;
int cbo_sample_rows = MOST_SAMPLE_ROWS;
int cbo_full_scan_limit = 4 * (1024 * 1024 * 1024 / BLCKSZ);
int cbo_stats_cache_size = 32 * 1024;
bool cbo_fetch_bitvector = true;
bool cbo_fetch_column_stats = true;
double cbo_stale_fraction = 0.1;
bool cbo_autogather = true;
bool cbo_column_autogather = true;
int cbo_estimator = ESTIMATOR_SKETCH;
double cbo_sampling_effort = 1.0;
bool cbo_dynamic_sampling = true;
bool cbo_sample_user_functions = false;
double cbo_filter_in_factor = 1.0;
double cbo_join_factor = 1.1;
int cbo_correlated_multi_key_joins = MULTI_KEY_LARGEST;
double cbo_deserialization_factor = 1.0;
bool cbo_costmodel_extended = true;
int cbo_join_shape = JOIN_SHAPE_BUSHY;
int cbo_exhaustive_limit = 10;
int cbo_planning_budget = 250;
bool cbo_auto_convert_join = true;
int cbo_mapjoin_size = -1;
bool cbo_bucket_mapjoin = true;
bool cbo_sortmerge_join = true;
bool cbo_bucket_aggregation = true;
bool cbo_conditional_join = true;
int cbo_smalltable_size = 0;
bool cbo_reexecution = true;
bool cbo_remember_observed_rows = true;
double cbo_estimate_factor = 1.0;
bool cbo_semijoin_reduction = true;
bool cbo_dynamic_partition_pruning = true;
bool cbo_top_n_filter = true;
int cbo_shard_keys = 10000;
double cbo_network_bandwidth = 125.0;
bool cbo_force_rewrites = false;
int cbo_force_variant = 0;
bool cbo_decorrelation = true;
bool cbo_not_in_anti_join = true;
bool cbo_semi_join_introduction = true;
bool cbo_join_inference = true;
bool cbo_join_elimination = true;
bool cbo_limit_pushdown = true;
bool cbo_cte_filter_pushdown = true;
bool cbo_cte_column_pruning = true;
bool cbo_aggregate_pushdown = true;
bool cbo_count_by_complement = true;
bool cbo_materializedview_rewriting = true;
bool cbo_compute_query_using_stats = true;

static const struct config_enum_entry estimator_names[] = {{"sketch", ESTIMATOR_SKETCH, false},
                                                           {"hive", ESTIMATOR_HIVE, false},
                                                           {"postgres", ESTIMATOR_POSTGRES, false},
                                                           {NULL, 0, false}};

static const struct config_enum_entry multi_key_names[] = {
    {"on", MULTI_KEY_LARGEST, false},      {"off", MULTI_KEY_PRODUCT, false},
    {"backoff", MULTI_KEY_BACKOFF, false}, {"true", MULTI_KEY_LARGEST, true},
    {"false", MULTI_KEY_PRODUCT, true},    {NULL, 0, false}};

static const struct config_enum_entry join_shape_names[] = {
    {"bushy", JOIN_SHAPE_BUSHY, false},
    {"left_deep", JOIN_SHAPE_LEFT_DEEP, false},
    {NULL, 0, false}};

/* "Off" must mean PostgreSQL's plan for prepared statements too. */
static void
replan_when_switched(bool enable, void *extra)
{
	if (enable != cbo_enable)
		ResetPlanCache();
}

static void
define_bool(const char *name, const char *description, bool *variable)
{
	DefineCustomBoolVariable(name, description, NULL, variable, *variable, PGC_USERSET, GUC_EXPLAIN,
	                         NULL, NULL, NULL);
}

static void
define_int(const char *name, const char *description, int *variable, int min, int max, int unit)
{
	DefineCustomIntVariable(name, description, NULL, variable, *variable, min, max, PGC_USERSET,
	                        GUC_EXPLAIN | unit, NULL, NULL, NULL);
}

static void
define_real(const char *name, const char *description, double *variable, double min, double max)
{
	DefineCustomRealVariable(name, description, NULL, variable, *variable, min, max, PGC_USERSET,
	                         GUC_EXPLAIN, NULL, NULL, NULL);
}

static void
define_enum(const char *name, const char *description, int *variable,
            const struct config_enum_entry *names)
{
	DefineCustomEnumVariable(name, description, NULL, variable, *variable, names, PGC_USERSET,
	                         GUC_EXPLAIN, NULL, NULL, NULL);
}

void
settings_define(void)
{
	DefineCustomBoolVariable("cbo.enable", "Lets pg_cbo plan queries.", NULL, &cbo_enable, true,
	                         PGC_USERSET, GUC_EXPLAIN, NULL, replan_when_switched, NULL);
	define_bool("cbo.show_warnings", "Warns of each table that is planned without statistics.",
	            &cbo_show_warnings);

	define_real("cbo.ndv_error", "Sets the error allowed in distinct counts, in percent.",
	            &cbo_ndv_error, 0.25, 25.0);
	define_int("cbo.sample_rows", "Sets how many rows of each table cbo.analyze keeps.",
	           &cbo_sample_rows, 0, MOST_SAMPLE_ROWS, 0);
	define_int("cbo.full_scan_limit", "Sets the most of a table that a gather reads; 0 for all.",
	           &cbo_full_scan_limit, 0, INT_MAX, GUC_UNIT_BLOCKS);
	define_int("cbo.stats_cache_size", "Sets the memory that a session may keep statistics in.",
	           &cbo_stats_cache_size, 256, MAX_KILOBYTES, GUC_UNIT_KB);
	define_bool("cbo.fetch_bitvector", "Merges partitions' distinct counts through their sketches.",
	            &cbo_fetch_bitvector);
	define_bool("cbo.fetch_column_stats", "Lets estimates use column statistics and samples.",
	            &cbo_fetch_column_stats);

	define_real("cbo.stale_fraction",
	            "Sets the share of a table that may change before its statistics are stale.",
	            &cbo_stale_fraction, 0.0, 100.0);
	define_bool("cbo.autogather", "Lets loads and ANALYZE keep statistics current.",
	            &cbo_autogather);
	define_bool("cbo.column_autogather", "Lets loads gather the statistics of columns too.",
	            &cbo_column_autogather);

	define_enum("cbo.estimator", "Selects the model that estimates row counts.", &cbo_estimator,
	            estimator_names);
	define_real("cbo.sampling_effort", "Scales the planning time that is spent on samples.",
	            &cbo_sampling_effort, 0.0, MOST_SAMPLING_EFFORT);
	define_bool("cbo.dynamic_sampling", "Lets planning read a few rows from the tables themselves.",
	            &cbo_dynamic_sampling);
	define_bool("cbo.sample_user_functions",
	            "Lets planning run stable functions written in SQL or a procedural language.",
	            &cbo_sample_user_functions);
	define_real("cbo.filter_in_factor", "Scales the hive estimator's selectivity of an IN list.",
	            &cbo_filter_in_factor, 0.0, 1e6);
	define_real("cbo.join_factor", "Scales the hive estimator's joins that lack column statistics.",
	            &cbo_join_factor, 0.0, 1e6);
	define_enum("cbo.correlated_multi_key_joins",
	            "Selects how the hive estimator combines the keys of a join on several columns.",
	            &cbo_correlated_multi_key_joins, multi_key_names);
	define_real("cbo.deserialization_factor",
	            "Scales the size of rows that no statistics describe.", &cbo_deserialization_factor,
	            0.01, 1e3);

	define_bool("cbo.costmodel_extended", "Costs joins by CPU, memory and I/O, not by rows alone.",
	            &cbo_costmodel_extended);
	define_enum("cbo.join_shape", "Selects the shape of the join trees that are searched.",
	            &cbo_join_shape, join_shape_names);
	define_int("cbo.exhaustive_limit", "Sets the most tables that are searched exhaustively.",
	           &cbo_exhaustive_limit, 0, INT_MAX, 0);
	define_int("cbo.planning_budget",
	           "Sets the most work that the join searches of a query may do.", &cbo_planning_budget,
	           0, INT_MAX, GUC_UNIT_MS);

	define_bool("cbo.auto_convert_join", "Lets a join whose build side is small be a map join.",
	            &cbo_auto_convert_join);
	define_int("cbo.mapjoin_size",
	           "Sets the most memory for a map join's table; -1 is the server's hash memory.",
	           &cbo_mapjoin_size, -1, MAX_KILOBYTES, GUC_UNIT_KB);
	define_bool("cbo.bucket_mapjoin",
	            "Lets tables partitioned alike be hashed partition by partition.",
	            &cbo_bucket_mapjoin);
	define_bool("cbo.sortmerge_join",
	            "Lets tables partitioned alike be merged partition by partition.",
	            &cbo_sortmerge_join);
	define_bool("cbo.bucket_aggregation", "Lets rows be grouped partition by partition.",
	            &cbo_bucket_aggregation);

	define_bool("cbo.conditional_join",
	            "Lets a join choose its algorithm by the rows that it sees.",
	            &cbo_conditional_join);
	define_int("cbo.smalltable_size",
	           "Sets the most that a conditional join keeps in memory; 0 for the hash memory.",
	           &cbo_smalltable_size, 0, MAX_KILOBYTES, GUC_UNIT_KB);
	define_bool("cbo.reexecution", "Lets a query start over when its estimates prove far off.",
	            &cbo_reexecution);
	define_bool("cbo.remember_observed_rows", "Lets later runs use the rows that a run observed.",
	            &cbo_remember_observed_rows);
	define_real("cbo.estimate_factor", "Multiplies the estimates of filters and joins, for tests.",
	            &cbo_estimate_factor, 1e-9, 1e9);

	define_bool("cbo.semijoin_reduction", "Lets a hash join's keys filter the scans below it.",
	            &cbo_semijoin_reduction);
	define_bool("cbo.dynamic_partition_pruning",
	            "Lets a hash join's keys keep partitions below it unread.",
	            &cbo_dynamic_partition_pruning);
	define_bool("cbo.top_n_filter", "Lets a sort under a LIMIT drop rows below its joins.",
	            &cbo_top_n_filter);

	define_int("cbo.shard_keys", "Sets the most join keys that are sent to a foreign server.",
	           &cbo_shard_keys, 0, 1000000, 0);
	define_real("cbo.network_bandwidth",
	            "Sets the speed of the link to foreign servers, in megabytes a second.",
	            &cbo_network_bandwidth, 0.001, 1e6);

	define_bool("cbo.force_rewrites", "Applies each legal rewrite whatever its cost, for tests.",
	            &cbo_force_rewrites);
	define_int("cbo.force_variant", "Selects which form of a rewrite is forced, for tests.",
	           &cbo_force_variant, 0, INT_MAX, 0);
	define_bool("cbo.decorrelation", "Lets correlated subqueries become joins.",
	            &cbo_decorrelation);
	define_bool("cbo.not_in_anti_join", "Lets NOT IN become an anti-join.", &cbo_not_in_anti_join);
	define_bool("cbo.semi_join_introduction", "Lets joins that only filter become semi-joins.",
	            &cbo_semi_join_introduction);
	define_bool("cbo.join_inference", "Lets ranges, lists and null tests be inferred from joins.",
	            &cbo_join_inference);
	define_bool("cbo.join_elimination", "Lets joins that cannot change the result be removed.",
	            &cbo_join_elimination);
	define_bool("cbo.limit_pushdown", "Lets LIMIT be repeated below joins and in UNION ALL.",
	            &cbo_limit_pushdown);
	define_bool("cbo.cte_filter_pushdown",
	            "Lets a CTE that is read more than once apply its readers' filters.",
	            &cbo_cte_filter_pushdown);
	define_bool("cbo.cte_column_pruning",
	            "Lets a CTE that is read more than once omit unread columns.",
	            &cbo_cte_column_pruning);
	define_bool("cbo.aggregate_pushdown", "Lets rows be grouped before they are joined.",
	            &cbo_aggregate_pushdown);
	define_bool("cbo.count_by_complement",
	            "Lets unequal rows be counted as all rows less the equal ones.",
	            &cbo_count_by_complement);
	define_bool("cbo.materializedview_rewriting",
	            "Lets queries be answered from the materialized views that are offered.",
	            &cbo_materializedview_rewriting);
	define_bool("cbo.compute_query_using_stats",
	            "Lets count, min and max of whole tables be answered from statistics.",
	            &cbo_compute_query_using_stats);

	MarkGUCPrefixReserved("cbo");
}
