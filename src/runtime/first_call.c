/* Runs a function just before a plan node is first asked for a row, at no cost to later rows. */
#include "postgres.h"

#include "executor/executor.h"
#include "lib/ilist.h"

#include "runtime/first_call.h"
#include "trees/plan_nodes.h"

struct FirstCall
{
	dlist_node link;
	PlanState *node;
	ExecProcNodeMtd next; /* NULL while the node is not wrapped */
	bool is_armed;
	void (*action)(void *context);
	void *context;
	MemoryContextCallback on_query_end;
};

/* Of all the queries that are running. A node has no field for a wrapper's state. */
static dlist_head wrapped = DLIST_STATIC_INIT(wrapped);

static void
unlink_call(void *context)
{
	FirstCall *call = context;

	if (call->next != NULL)
		dlist_delete(&call->link);
	call->next = NULL;
}

static FirstCall *
find_call(const PlanState *node)
{
	dlist_iter iterator;

	dlist_foreach (iterator, &wrapped)
	{
		FirstCall *call = dlist_container(FirstCall, link, iterator.cur);

		if (call->node == node)
			return call;
	}
	elog(ERROR, "plan node %d is not wrapped", node->plan->plan_node_id);
}

static TupleTableSlot *
intercept(PlanState *node)
{
	FirstCall *call = find_call(node);
	ExecProcNodeMtd next = call->next;

	/* Under a later wrapper this one must stay, and be quick to find. */
	if (node->ExecProcNodeReal == intercept)
	{
		ExecSetExecProcNode(node, next);
		unlink_call(call);
	}
	else
		dlist_move_head(&wrapped, &call->link);
	if (call->is_armed)
	{
		call->is_armed = false;
		call->action(call->context);
	}
	return next(node);
}

void
first_call_rearm(FirstCall *call)
{
	call->is_armed = true;
	if (call->next != NULL)
		return;
	call->next = plan_wrap_node(call->node, intercept);
	dlist_push_tail(&wrapped, &call->link);
}

FirstCall *
before_first_call(PlanState *node, void (*action)(void *context), void *context)
{
	/* Its callbacks run after those of its children, whose callbacks may therefore rearm. */
	MemoryContext memory = node->state->es_query_cxt;
	FirstCall *call = MemoryContextAlloc(memory, sizeof(FirstCall));

	*call = (FirstCall){.node = node,
	                    .action = action,
	                    .context = context,
	                    .on_query_end = {unlink_call, call, NULL}};
	MemoryContextRegisterResetCallback(memory, &call->on_query_end);
	first_call_rearm(call);
	return call;
}
