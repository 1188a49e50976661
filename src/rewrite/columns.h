/* Which columns a query level reads, and what may be done to the outputs of a subquery. */
#ifndef CBO_REWRITE_COLUMNS_H
#define CBO_REWRITE_COLUMNS_H

#include "rewrite/rewrite.h"

/* The query's own Vars, not copies, wherever they stand. Those that define a join are left out. */
extern List *columns_of_query(const Query *query);

/* Does one of them name a join, and so stand for columns that the list lacks? */
extern bool columns_name_a_join(const Query *query, const List *columns);

/* Such a row, if an outer join may null it, can be spelled out only by the planner. */
extern bool query_reads_row_of_join(const Query *query);

/* The numbers of a relation's columns among them. 0 stands for all. */
extern Bitmapset *columns_of_relation(const Query *query, const List *columns, int relid);

/* The column of this query level that the expression is, apart from relabeling; or NULL. */
extern Var *column_if_plain(const Node *expression);

extern bool column_is_same(const Var *a, const Var *b);

/* For relations that leave the join tree. No column may name a join that they were in. */
extern void columns_forget_in_joins(Query *query, const Bitmapset *relids);

/* The range table index of a subquery in its parent's FROM, or 0 for any other level. */
extern int level_relid(const QueryLevel *level);

/* The TargetEntries that are not among "read", and that the query itself does not need. */
extern List *outputs_not_among(const Query *query, const Bitmapset *read);

/* Those of a subquery in FROM that nothing reads, which the planner drops too. */
extern List *outputs_unread(const QueryLevel *level);

/* As columns_of_query, without those that only these outputs read. */
extern List *columns_apart_from(const Query *query, const List *outputs);

extern void output_make_null(TargetEntry *output);

/*
 * The planner moves a filter on a subquery's column as far down as it can. May it do so with a new
 * one, that treats equal values alike? It must raise no error there, and must not split a group.
 */
extern bool column_takes_filter(const QueryLevel *level, const Var *column);

/* The CTE that a range table entry of the level reads. Sets "owner" to the level that has it. */
extern CommonTableExpr *cte_read_by(const QueryLevel *level, const RangeTblEntry *rte,
                                    const QueryLevel **owner);

/*
 * Does any subquery of the statement have a sublink among its outputs? Its tables' privileges are
 * checked only while something reads that output.
 */
extern bool statement_has_output_sublinks(const QueryLevel *level);

#endif
