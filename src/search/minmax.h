/* Unlike fmin() and fmax(), these compile to one instruction: they run for every pair costed. */
#ifndef CBO_SEARCH_MINMAX_H
#define CBO_SEARCH_MINMAX_H

static inline double
lesser(double a, double b)
{
	return a < b ? a : b;
}

static inline double
greater(double a, double b)
{
	return a > b ? a : b;
}

#endif
