/* Opens the plug-in named by its argument, and prints the cube root of 27. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	void *plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
	double (*cube_root)(double) = plugin ? dlsym(plugin, "cube_root") : NULL;

	if (!cube_root) {
		fprintf(stderr, "%s\n", dlerror());
		return 1;
	}
	printf("%g\n", cube_root(27));
	return 0;
}
