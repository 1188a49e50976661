/* What the rewrites of sublinks have in common. */
#ifndef CBO_REWRITE_SUBLINKS_H
#define CBO_REWRITE_SUBLINKS_H

#include "rewrite/rewrite.h"

/* FOR UPDATE in a subquery locks the rows that are read of it, and a rewrite reads others. */
extern bool statement_locks_rows(const QueryLevel *level);

/*
 * Is it a SELECT that no enclosing level locks or changes rows for? After a concurrent update the
 * server evaluates a sublink again for the new row, but keeps a join's old partner.
 */
extern bool level_only_reads(const QueryLevel *level);

/* Is it "=" of the type's default btree operator family, as GROUP BY understands equality? */
extern bool operator_is_grouping_equality(Oid opno, Oid type);

/*
 * Is a value of a nondeterministic collation read under another? That tells apart values which the
 * planner, wherever it groups by the value, takes to be one.
 */
extern bool overrides_loose_collation(Node *node);

/* For the query's GROUP BY or DISTINCT: are the keys of a group's rows identical? */
extern bool keys_are_exact(const Query *query, List *clauses);

/* A copy of an IN or EXISTS sublink's query, wrapped if need be, whose WHERE filters its rows. */
extern Query *sublink_filterable_query(const SubLink *sublink);

/* The comparisons of an IN sublink, as conditions of that query. */
extern List *sublink_comparisons(const SubLink *sublink, const Query *filterable);

extern Node *sublink_make_exists(Query *query);
extern Node *make_null_test(Node *operand, NullTestType type);

/* CASE WHEN condition THEN value ELSE otherwise END. "otherwise" is NULL for a null. */
extern Node *make_conditional(Node *condition, Node *value, Node *otherwise);

/* The names of the relations that the sublink reads, for EXPLAIN. */
extern const char *sublink_names(const SubLink *sublink);

#endif
