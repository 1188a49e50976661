/* The cbo.* settings. docs/reference.md describes each. */
#ifndef CBO_SETTINGS_H
#define CBO_SETTINGS_H

typedef enum EstimatorKind
{
	ESTIMATOR_SKETCH,
	ESTIMATOR_HIVE,
	ESTIMATOR_POSTGRES
} EstimatorKind;

typedef enum MultiKeyRule
{
	MULTI_KEY_PRODUCT,
	MULTI_KEY_LARGEST,
	MULTI_KEY_BACKOFF
} MultiKeyRule;

typedef enum JoinShape
{
	JOIN_SHAPE_BUSHY,
	JOIN_SHAPE_LEFT_DEEP
} JoinShape;

extern bool cbo_enable;
extern bool cbo_show_warnings;

/* Statistics */
extern double cbo_ndv_error; /* percent */
extern int cbo_sample_rows;
#define MOST_SAMPLE_ROWS 65000
extern int cbo_full_scan_limit;  /* blocks */
extern int cbo_stats_cache_size; /* kB */
extern bool cbo_fetch_bitvector;
extern bool cbo_fetch_column_stats;

/* Freshness */
extern double cbo_stale_fraction;
extern bool cbo_autogather;
extern bool cbo_column_autogather;

/* Estimates */
extern int cbo_estimator; /* EstimatorKind */
extern double cbo_sampling_effort;
#define MOST_SAMPLING_EFFORT 1e6
extern bool cbo_dynamic_sampling;
extern bool cbo_sample_user_functions;
extern double cbo_filter_in_factor;
extern double cbo_join_factor;
extern int cbo_correlated_multi_key_joins; /* MultiKeyRule */
extern double cbo_deserialization_factor;

/* Search */
extern bool cbo_costmodel_extended;
extern int cbo_join_shape; /* JoinShape */
extern int cbo_exhaustive_limit;
extern int cbo_planning_budget; /* ms */

/* Join algorithms */
extern bool cbo_auto_convert_join;
extern int cbo_mapjoin_size; /* kB; -1 follows the server's hash memory */
extern bool cbo_bucket_mapjoin;
extern bool cbo_sortmerge_join;
extern bool cbo_bucket_aggregation;

/* Corrections at run time */
extern bool cbo_conditional_join;
extern int cbo_smalltable_size; /* kB; 0 for the server's hash memory */
extern bool cbo_reexecution;
extern bool cbo_remember_observed_rows;
extern double cbo_estimate_factor;

/* Runtime filters */
extern bool cbo_semijoin_reduction;
extern bool cbo_dynamic_partition_pruning;
extern bool cbo_top_n_filter;

/* Shards */
extern int cbo_shard_keys;
extern double cbo_network_bandwidth; /* MB a second */

/* Rewrites */
extern bool cbo_force_rewrites;
extern int cbo_force_variant;
extern bool cbo_decorrelation;
extern bool cbo_not_in_anti_join;
extern bool cbo_semi_join_introduction;
extern bool cbo_join_inference;
extern bool cbo_join_elimination;
extern bool cbo_limit_pushdown;
extern bool cbo_cte_filter_pushdown;
extern bool cbo_cte_column_pruning;
extern bool cbo_aggregate_pushdown;
extern bool cbo_count_by_complement;
extern bool cbo_materializedview_rewriting;
extern bool cbo_compute_query_using_stats;

extern void settings_define(void);

#endif
