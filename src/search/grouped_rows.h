/* Estimates how many groups a set of relations forms, and the rows of a join of grouped inputs. */
#ifndef CBO_SEARCH_GROUPED_ROWS_H
#define CBO_SEARCH_GROUPED_ROWS_H

#include "search/grouped.h"

/* What is known of the plain join of a set of relations. */
typedef struct SetProfile
{
	RelSet set;
	double rows;
	RelSet classes;    /* of its columns */
	double *surviving; /* by relation: its rows that take part */

	/* Set by profile_finish(). */
	double *ndv; /* by class, for those needed above */
	RelSet keys; /* the classes that are needed above */
	double key_width;
	double groups;
	bool can_group;
} SetProfile;

/* One input of a join, seen through the equalities that it is joined by. */
typedef struct JoinSide
{
	double plain_rows; /* without those that have a null key */
	double keys;       /* distinct */
} JoinSide;

typedef struct JoinProfile
{
	JoinKind kind;
	const SetProfile *left;
	const SetProfile *right;
	RelSet classes; /* that both inputs have */
	JoinSide left_side;
	JoinSide right_side;
} JoinProfile;

typedef struct Profiler
{
	const GroupedRequest *request;
	RelSet *classes_of_rel;
	RelSet join_classes;
} Profiler;

extern void profiler_init(Profiler *profiler, const GroupedRequest *request);

extern void profile_scan(const Profiler *profiler, int rel, SetProfile *profile);
extern JoinProfile profile_pair(const Profiler *profiler, JoinKind kind, const SetProfile *left,
                                const SetProfile *right);
extern void profile_join(const Profiler *profiler, const JoinProfile *join, double rows,
                         SetProfile *profile);

/* Each further way of joining a set may show that fewer of its rows survive. */
extern void profile_tighten(const JoinProfile *join, SetProfile *profile);
extern void profile_finish(const Profiler *profiler, SetProfile *profile);

/* The rows of the join if groupings have reduced its inputs to these. */
extern double reduced_join_rows(const JoinProfile *join, double plain_rows, double left_rows,
                                double right_rows);

#endif
