/* Runs a query so that it can change nothing, and sums up its rows. */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "portability/instr_time.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "explain/trial_run.h"

/* Sums in another order agree in about this many digits. */
#define FLOAT8_DIGITS 9
#define FLOAT4_DIGITS 4

typedef struct Checksummer
{
	DestReceiver receiver;
	TrialRun *run;
	FmgrInfo *output_functions;
	MemoryContext row_memory;
} Checksummer;

static void
start_rows(DestReceiver *receiver, int operation, TupleDesc columns)
{
	Checksummer *self = (Checksummer *) receiver;

	self->output_functions = palloc(sizeof(FmgrInfo) * columns->natts);
	for (int i = 0; i < columns->natts; i++)
	{
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(columns, i)->atttypid, &function, &is_varlena);
		fmgr_info(function, &self->output_functions[i]);
	}
}

static char *
value_as_text(const Checksummer *self, const TupleTableSlot *slot, int column)
{
	Oid type = TupleDescAttr(slot->tts_tupleDescriptor, column)->atttypid;
	Datum value = slot->tts_values[column];

	/* Adding zero makes the two zeros one. */
	if (type == FLOAT8OID)
		return psprintf("%.*g", FLOAT8_DIGITS, DatumGetFloat8(value) + 0.0);
	if (type == FLOAT4OID)
		return psprintf("%.*g", FLOAT4_DIGITS, DatumGetFloat4(value) + 0.0);
	return OutputFunctionCall(&self->output_functions[column], value);
}

static bool
add_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	Checksummer *self = (Checksummer *) receiver;
	uint64 hash = 0;

	slot_getallattrs(slot);

	MemoryContext caller = MemoryContextSwitchTo(self->row_memory);

	for (int i = 0; i < slot->tts_nvalid; i++)
	{
		const char *text = slot->tts_isnull[i] ? "" : value_as_text(self, slot, i);

		/* With its terminator, an empty string differs from a null. */
		hash = hash_bytes_extended((const unsigned char *) text,
		                           slot->tts_isnull[i] ? 0 : (int) strlen(text) + 1, hash + 1);
	}
	self->run->checksum += hash;
	self->run->rows++;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(self->row_memory);
	return true;
}

static void
do_nothing(DestReceiver *receiver)
{
}

static void
run_query(const char *query, TrialRun *run)
{
	Checksummer checksummer = {
	    .receiver = {add_row, start_rows, do_nothing, do_nothing, DestTuplestore},
	    .run = run,
	    .row_memory = AllocSetContextCreate(CurTransactionContext, "pg_cbo checksum",
	                                        ALLOCSET_DEFAULT_SIZES)};
	SPIExecuteOptions options = {.read_only = true, .dest = &checksummer.receiver};
	instr_time started;
	instr_time elapsed;

	INSTR_TIME_SET_CURRENT(started);

	int outcome = SPI_execute_extended(query, &options);

	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, started);
	if (outcome < 0)
		elog(ERROR, "the query failed: %s", SPI_result_code_string(outcome));
	run->milliseconds = INSTR_TIME_GET_MILLISEC(elapsed);
}

/* A read-only transaction may still write to temporary tables and settings, so it is undone too. */
TrialRun
run_read_only(const char *query)
{
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	TrialRun *run = palloc0(sizeof(TrialRun));
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		XactReadOnly = true;
		run_query(query, run);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(memory);
	CurrentResourceOwner = owner;
	if (error != NULL)
		ReThrowError(error);
	return *run;
}
