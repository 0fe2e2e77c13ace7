// Markers from C++, with nothing to link. They do nothing until the program runs under Vigil.
//
//     c++ -O2 -g -pthread -Iinclude examples/requests.cc -o requests
//     vigil run ./requests
//     vigil top --by tenant
#define VIGIL_MARKERS_ONLY
#include <vigil.h>

#include <cstdio>
#include <map>
#include <string>
#include <thread>

// Labels this thread's samples for the length of a scope.
class Label
{
  public:
    Label(const char *key, const char *value) : key_(key)
    {
        vigil_label(key, value);
    }
    Label(const Label &) = delete;
    Label &operator=(const Label &) = delete;
    ~Label()
    {
        vigil_label(key_, nullptr);
    }

  private:
    const char *key_;
};

static void serve(const char *tenant, int requests)
{
    const Label label("tenant", tenant);
    std::map<std::string, int> sessions;

    for (int i = 0; i < requests; i++)
        sessions[std::to_string(i % 50021)]++;
    std::printf("%s: %zu sessions\n", tenant, sessions.size());
}

int main()
{
    vigil_phase("serve");

    std::thread small(serve, "small", 500000);

    serve("large", 2000000);
    small.join();
}
