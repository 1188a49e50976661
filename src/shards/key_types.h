/* How a join key is sent to a shard, and compared there. */
#ifndef CBO_SHARDS_KEY_TYPES_H
#define CBO_SHARDS_KEY_TYPES_H

#include "nodes/primnodes.h"

/* Is this an equality of the two types, by which a shard can be made to judge as this server does?
 */
extern bool key_is_sendable(Oid equality, Oid collation, Oid probe_type, Oid build_type);

/* The type of the elements in which the keys go. */
extern Oid key_sent_type(Oid probe_type);

/* Converts a key that is not null. Returns false if no value of the probe's type can equal it. */
extern bool key_convert(Oid probe_type, Oid build_type, Datum key, Datum *sent);

/*
 * SQL that turns the shard's column "name" into such an element, given the column as it is declared
 * here. NULL if that cannot be done.
 */
extern char *key_remote_expression(const char *name, const Expr *column, Oid probe_type);

/* The name of a built-in type, as any server reads it. */
extern char *key_type_name(Oid type, int32 typmod);

#endif
