/* The owners' choices of which tables the updater may gather. */
#ifndef CBO_UPDATER_CHOICES_H
#define CBO_UPDATER_CHOICES_H

/* By the table's own choice, or else that of the nearest partitioned table above it. */
extern bool choices_allow(Oid relid);

#endif
