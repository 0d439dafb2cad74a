// The runtime's streams and events. Work on a created stream is done as late as the events allow.
#include <deque>

#include "card.h"

struct Stream {
  bool blocking;  // Whether the default stream waits for it.
  u64 done = 0;
  std::deque<std::function<void()>> queue;

  void run_until(u64 stop) {
    while (done < stop) {
      const auto work = std::move(queue.front());
      queue.pop_front();
      ++done;
      work();
    }
  }
};

namespace {
std::vector<Stream*> streams;  // Never freed: an event may outlive its stream.

struct Event {
  Stream* stream = nullptr;
  u64 position = 0;
  void await() const {
    if (stream) stream->run_until(position);
  }
};

// The handles 0, 1 and 2 name the default stream, the legacy one and the thread's own.
bool is_default(const Stream* stream) { return uintptr_t(stream) <= 2; }

Status wait(const std::function<void()>& until) {
  return serve([&] {
    ++counts.waits;
    until();
    return SUCCESS;
  });
}
}  // namespace

void finish(Stream* stream) {
  if (!is_default(stream)) return stream->run_until(stream->done + stream->queue.size());
  for (Stream* other : streams)
    if (other->blocking) finish(other);
}

void finish_all() {
  for (Stream* stream : streams) finish(stream);
}

void submit(Stream* stream, std::function<void()> work) {
  if (!is_default(stream)) return stream->queue.push_back(std::move(work));
  finish(stream);
  work();
}

extern "C" {
constexpr unsigned NON_BLOCKING = 1;

int cudaStreamCreateWithFlags(Stream** stream, unsigned flags) {
  return serve([&] {
    *stream = streams.emplace_back(new Stream{!(flags & NON_BLOCKING)});
    return SUCCESS;
  });
}
int cudaStreamCreate(Stream** stream) { return cudaStreamCreateWithFlags(stream, 0); }
int cudaStreamCreateWithPriority(Stream** stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}
int cudaStreamDestroy(Stream*) { return SUCCESS; }

int cudaStreamGetFlags(Stream* stream, unsigned* flags) {
  *flags = is_default(stream) || stream->blocking ? 0 : NON_BLOCKING;
  return SUCCESS;
}
int cudaStreamIsCapturing(Stream*, int* status) {
  *status = 0;
  return SUCCESS;
}
int cudaStreamQuery(Stream* stream) {
  return serve([&] { return is_default(stream) || stream->queue.empty() ? SUCCESS : NOT_READY; });
}
int cudaStreamSynchronize(Stream* stream) {
  return wait([&] { finish(stream); });
}
int cudaDeviceSynchronize() { return wait(finish_all); }

int cudaEventCreate(Event** event) {
  *event = new Event;
  return SUCCESS;
}
int cudaEventCreateWithFlags(Event** event, unsigned) { return cudaEventCreate(event); }
int cudaEventDestroy(Event* event) {
  delete event;
  return SUCCESS;
}
int cudaEventRecord(Event* event, Stream* stream) {
  return serve([&] {
    if (is_default(stream)) finish(stream);
    *event = is_default(stream) ? Event() : Event{stream, stream->done + stream->queue.size()};
    return SUCCESS;
  });
}
int cudaEventQuery(Event* event) {
  return serve(
      [&] { return !event->stream || event->stream->done >= event->position ? SUCCESS : NOT_READY; });
}
int cudaEventSynchronize(Event* event) {
  return wait([&] { event->await(); });
}
int cudaStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  return serve([&] {
    submit(stream, [awaited = *event] { awaited.await(); });
    return SUCCESS;
  });
}

// For hooks.py, whose sorts run on the host. It does not count as a wait.
int finish_stream(Stream* stream) {
  return serve([&] {
    finish(stream);
    return SUCCESS;
  });
}
}
