/* A plug-in that needs libm. */
#include <math.h>

double cube_root(double x)
{
	return cbrt(x);
}
