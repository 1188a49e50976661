/*
 * Runs a query on a shard, by handing postgres_fdw the plan of a join that it might have pushed
 * down itself. Connections, passwords, the remote transaction and cancelling thus stay its affair.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "shards/remote.h"

/* One row may hold a column's whole sample. */
#define FETCH_SIZE 1

struct RemoteQuery
{
	EState *executor;
	PlanState *scan;
};

bool
server_is_postgres(Oid server)
{
	Oid handler = GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwhandler;
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(handler));
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		return false;

	Datum symbol = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull);
	bool is_postgres = !isnull && ((Form_pg_proc) GETSTRUCT(tuple))->prolang == ClanguageId &&
	                   strcmp(TextDatumGetCString(symbol), "postgres_fdw_handler") == 0;

	ReleaseSysCache(tuple);
	return is_postgres;
}

static ForeignScan *
make_scan(Relation table, const char *sql, const Oid *types, int ncolumns)
{
	ForeignScan *scan = makeNode(ForeignScan);
	List *columns = NIL;

	for (int i = 0; i < ncolumns; i++)
	{
		AttrNumber column = (AttrNumber) (i + 1);
		Expr *source = (Expr *) makeNullConst(types[i], -1, InvalidOid);
		Expr *output = (Expr *) makeVar(INDEX_VAR, column, types[i], -1, InvalidOid, 0);

		columns = lappend_int(columns, column);
		scan->fdw_scan_tlist =
		    lappend(scan->fdw_scan_tlist, makeTargetEntry(source, column, NULL, false));
		scan->scan.plan.targetlist =
		    lappend(scan->scan.plan.targetlist, makeTargetEntry(output, column, NULL, false));
	}
	scan->operation = CMD_SELECT;
	scan->fs_server = GetForeignServerIdByRelId(RelationGetRelid(table));
	scan->fdw_private = list_make3(makeString(pstrdup(sql)), columns, makeInteger(FETCH_SIZE));
	compat_set_foreign_relids(scan, bms_make_singleton(1));
	return scan;
}

RemoteQuery *
remote_begin(Relation table, const char *sql, const Oid *types, int ncolumns)
{
	RemoteQuery *query = palloc(sizeof(RemoteQuery));

	query->executor = CreateExecutorState();

	MemoryContext caller = MemoryContextSwitchTo(query->executor->es_query_cxt);
	RangeTblEntry *entry = makeNode(RangeTblEntry);

	/* The wrapper finds the server through the range table. */
	entry->rtekind = RTE_RELATION;
	entry->relid = RelationGetRelid(table);
	entry->relkind = RELKIND_FOREIGN_TABLE;
	query->executor->es_range_table = list_make1(entry);
	query->scan = ExecInitNode((Plan *) make_scan(table, sql, types, ncolumns), query->executor, 0);
	MemoryContextSwitchTo(caller);
	return query;
}

TupleTableSlot *
remote_next(RemoteQuery *query)
{
	MemoryContext caller = MemoryContextSwitchTo(query->executor->es_query_cxt);
	TupleTableSlot *slot = ExecProcNode(query->scan);

	MemoryContextSwitchTo(caller);
	if (TupIsNull(slot))
		return NULL;
	slot_getallattrs(slot);
	return slot;
}

void
remote_end(RemoteQuery *query)
{
	ExecEndNode(query->scan);
	ExecResetTupleTable(query->executor->es_tupleTable, false);
	FreeExecutorState(query->executor);
	pfree(query);
}

static char *
option_or(List *options, const char *name, char *otherwise)
{
	ListCell *cell;

	foreach (cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return defGetString(lfirst(cell));
	return otherwise;
}

char *
remote_table_name(Relation table)
{
	List *options = GetForeignTable(RelationGetRelid(table))->options;

	return quote_qualified_identifier(
	    option_or(options, "schema_name", get_namespace_name(RelationGetNamespace(table))),
	    option_or(options, "table_name", RelationGetRelationName(table)));
}

char *
remote_column_name(Relation table, AttrNumber attnum)
{
	return option_or(GetForeignColumnOptions(RelationGetRelid(table), attnum), "column_name",
	                 get_attname(RelationGetRelid(table), attnum, false));
}
