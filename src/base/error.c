#include "base/error.h"

struct error *error_create(int code, const char *format, ...)
{
	struct error *error = allocate(1, sizeof(*error));
	va_list args;
	va_start(args, format);
	error->code = code;
	error->message = vformat_string(format, args);
	va_end(args);
	return error;
}

void error_destroy(struct error *error)
{
	if (!error)
		return;
	free(error->message);
	free(error);
}

struct error *error_first(struct error *earlier, struct error *later)
{
	if (!earlier)
		return later;
	error_destroy(later);
	return earlier;
}
