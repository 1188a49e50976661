/* What hints demand of a join tree. The search finds no tree that disobeys. */
#ifndef CBO_SEARCH_DIRECTIVES_H
#define CBO_SEARCH_DIRECTIVES_H

#include "search/relset.h"

typedef enum DirectiveKind
{
	DIRECTIVE_TOGETHER, /* the set is joined before any of it meets another relation */
	DIRECTIVE_STREAM,   /* where it meets others, it is on the outer side */
	DIRECTIVE_BUILD     /* it is joined together, and is then the inner side of a hash join */
} DirectiveKind;

typedef struct Directive
{
	DirectiveKind kind;
	RelSet set;
} Directive;

typedef struct Directives
{
	RelSet named;      /* by any of them */
	RelSet built_rels; /* those to build of one relation: there can be very many */
	int count;
	Directive *others; /* the caller's array; each set comes after its subsets */
} Directives;

extern void directives_add(Directives *directives, Directive directive);

/* May these inputs be joined, in some direction and by some algorithm? */
extern bool directives_allow_pair(const Directives *directives, RelSet a, RelSet b);

/* The strongest demand on this input's side of its next join. DIRECTIVE_TOGETHER means none. */
extern DirectiveKind directives_role(const Directives *directives, RelSet input, RelSet other);

/* May they be joined in this direction? */
extern bool directives_allow_join(const Directives *directives, RelSet outer, RelSet inner,
                                  bool is_hash_join);

#endif
