// The native method of Scenes.java.
#include <pthread.h>

// jni.h is not where the compiler looks, and only three of its functions are needed.
typedef void *(*const *jni_functions)(void *env, ...);
enum { GET_OBJECT_CLASS = 31, GET_METHOD_ID = 33, CALL_VOID_METHOD = 61 };

static pthread_mutex_t db_mutex = PTHREAD_MUTEX_INITIALIZER;

void Java_Scenes_withMutex(jni_functions *env, void *class, void *action);

void Java_Scenes_withMutex(jni_functions *env, void *class, void *action)
{
	pthread_mutex_lock(&db_mutex);
	class = (*env)[GET_OBJECT_CLASS](env, action);
	(*env)[CALL_VOID_METHOD](env, action, (*env)[GET_METHOD_ID](env, class, "run", "()V"));
	pthread_mutex_unlock(&db_mutex);
}
