/* host: a program with Python in it, which burns 100 ms in each of two languages, by turns. */
#include "../burn.h"

/* These are the same in every version, so the linter needs no header of Python's. */
typedef struct object PyObject;
typedef struct {
    const char *name;
    PyObject *(*call)(PyObject *, PyObject *);
    int flags;
    const char *help;
} PyMethodDef;
enum { METH_NOARGS = 4 };

void Py_Initialize(void);
int Py_FinalizeEx(void);
int PyRun_SimpleString(const char *script);
int PyModule_AddFunctions(PyObject *module, PyMethodDef *methods);
PyObject *PyImport_AddModule(const char *name);
PyObject *PyLong_FromLong(long value);

static NAMED PyObject *host_work(PyObject *self, PyObject *unused)
{
    (void)self, (void)unused;
    burn(100 * MS);
    return PyLong_FromLong(0);
}

static NAMED int run_script(void)
{
    static PyMethodDef methods[] = {{"host_work", host_work, METH_NOARGS, NULL}, {0}};
    int status = PyModule_AddFunctions(PyImport_AddModule("__main__"), methods);

    status |= PyRun_SimpleString("import time\n"
                                 "def plugin():\n"
                                 "    host_work()\n"
                                 "    end = time.thread_time() + 0.1\n"
                                 "    while time.thread_time() < end: sum(range(5000))\n"
                                 "plugin()\n");
    KEEP_FRAME();
    return status;
}

int main(void)
{
    Py_Initialize();
    return run_script() | Py_FinalizeEx();
}
