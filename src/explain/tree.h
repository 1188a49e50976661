/* A plan as a tree of relational operations, joined with the record of how it was planned. */
#ifndef CBO_EXPLAIN_TREE_H
#define CBO_EXPLAIN_TREE_H

#include "executor/execdesc.h"

#include "statement/decisions.h"

struct ExplainState;

typedef struct CostParts
{
	Cost cpu;
	Cost io;
	Cost network; /* from foreign servers and from workers */
} CostParts;

typedef struct TreeNode
{
	const char *operation; /* "Scan", "Join", "Aggregate", ... */
	const char *join_type; /* NULL unless it is a join */
	const char *algorithm; /* NULL if the operation has only one */
	const char *subplan;   /* its name, on the top node of a subplan */
	int scanned;           /* the range table index that it reads or changes, or 0 */
	Relids relids;         /* its tables, all of one query level; a partition counts as its table */

	/* Rows are those of one loop, summed over the processes that share it. */
	double rows;
	Cost cost;
	CostParts parts;
	const char *source;
	bool is_whole_relation; /* a table or a join of tables, and no probe or partition of it */
	bool is_parallel;
	double actual_rows;
	double actual_loops; /* 0 if it never ran */
	double removed_rows; /* by runtime filters, at this scan */
	bool is_reduced;     /* by runtime filters further down */
	double wrong_by;     /* a factor, on the lowest node that is badly wrong; otherwise 0 */

	PlanState *state;
	int batches;   /* of a hash join that ran, otherwise 0 */
	List *details; /* see trees/detail.h */

	List *inputs; /* TreeNode; a join's outer input comes first */
	List *subplans;
} TreeNode;

/* Call it before ExecutorEnd, once EXPLAIN has printed the plan and so finished its counts. */
extern TreeNode *explain_build_tree(const QueryDesc *query, const Decisions *decisions);

/* The node and all below it, subplans too. */
extern List *tree_nodes(TreeNode *tree);

#endif
