package client

import (
	"context"
	"sync"

	"github.com/go-zookeeper/zk"
)

// EventType says why a watch fired.
type EventType int

// The reasons for a watch to fire. After any of them, read again.
const (
	EventCreated         = EventType(zk.EventNodeCreated)
	EventDeleted         = EventType(zk.EventNodeDeleted)
	EventDataChanged     = EventType(zk.EventNodeDataChanged)
	EventChildrenChanged = EventType(zk.EventNodeChildrenChanged)
	// EventReconnected means that a change may have been missed, as a rule
	// because the session has a new connection.
	EventReconnected EventType = -1
	// EventSessionEnded means that the session took the watch with it.
	EventSessionEnded EventType = -2
)

// String returns the name that ZooKeeper uses for a change, such as NodeCreated.
func (t EventType) String() string {
	return map[EventType]string{
		EventCreated: "NodeCreated", EventDeleted: "NodeDeleted", EventDataChanged: "NodeDataChanged",
		EventChildrenChanged: "NodeChildrenChanged", EventReconnected: "Reconnected", EventSessionEnded: "SessionEnded",
	}[t]
}

// Event is what a watch delivers.
type Event struct {
	Type EventType
	Path string
	Err  error // why the session ended
}

// Watch is a one-shot subscription. It misses no change made after the read
// that returned it, but may fire for one that the read already showed. All
// watches of one kind on a path share one watch on the server.
type Watch struct {
	// C receives the one event, unless Stop or Notify was called first.
	C <-chan Event

	events chan Event
	table  *watchTable
	shared *sharedWatch
	notify func(Event) // guarded by table.mu
}

// Stop unsubscribes. It may be repeated, and called on a nil Watch.
func (w *Watch) Stop() {
	if w == nil {
		return
	}
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	delete(w.shared.subscribers, w)
	w.table.dropIfUnused(w.shared)
}

// Notify delivers the event to f instead of C, at once if it is waiting there.
// It saves a goroutine for each watch. f runs on the connection's reader, so it
// must not block or make requests.
func (w *Watch) Notify(f func(Event)) {
	w.table.mu.Lock()
	w.notify = f
	w.table.mu.Unlock()
	select {
	case event := <-w.events:
		f(event)
	default:
	}
}

// GetW is Get with a watch for the node's next change or deletion. A missing
// node is [ErrNoNode] and sets no watch.
func (o *operations) GetW(ctx context.Context, path string) ([]byte, *Stat, *Watch, error) {
	return watchedRead(ctx, o, "get", path, false, (*zk.Conn).Get, (*zk.Conn).GetW)
}

// ExistsW is Exists with a watch for the node's creation, next change or
// deletion. The server keeps a watch on a name that never appears until the
// connection ends, so prefer GetW for names that are used once.
func (o *operations) ExistsW(ctx context.Context, path string) (bool, *Stat, *Watch, error) {
	exists, stat, watch, err := watchedRead(ctx, o, "exists", path, false, (*zk.Conn).Exists, (*zk.Conn).ExistsW)
	if !exists {
		stat = nil
	}
	return exists, stat, watch, err
}

// ChildrenW is Children with a watch for the next child to come or go, or the
// node's deletion. A missing node is [ErrNoNode] and sets no watch.
func (o *operations) ChildrenW(ctx context.Context, path string) ([]string, *Stat, *Watch, error) {
	return watchedRead(ctx, o, "list", path, true, (*zk.Conn).Children, (*zk.Conn).ChildrenW)
}

// watchedRead subscribes first and reads second, so that no event falls in
// between. It asks for a watch only if none is set: the library keeps a channel
// for every such request until the node changes.
func watchedRead[T any](ctx context.Context, o *operations, op, path string, children bool,
	get func(*zk.Conn, string) (T, *Stat, error),
	getW func(*zk.Conn, string) (T, *Stat, <-chan zk.Event, error),
) (T, *Stat, *Watch, error) {
	r, err := pathCall[reading[T]]{op: op, extra: flagSize,
		send: func(s *Session, serverPath string) (r reading[T], err error) {
			var armed bool
			if r.watch, armed = s.watches.subscribe(watchKey{path, children}); armed {
				r.value, r.stat, err = get(s.conn, serverPath)
			} else if r.value, r.stat, _, err = getW(s.conn, serverPath); err == nil {
				s.watches.arm(r.watch.shared)
			}
			if err != nil {
				r.watch.Stop()
				return reading[T]{}, err
			}
			return r, nil
		},
		undo: func(_ *Session, r reading[T]) { r.watch.Stop() },
	}.on(ctx, o, path)
	return r.value, r.stat, r.watch, err
}

type watchKey struct {
	path     string
	children bool
}

// sharedWatch stands for one watch on the server, until it fires.
type sharedWatch struct {
	key         watchKey
	armed       bool // the server is known to have it
	fired       bool
	subscribers map[*Watch]struct{}
}

// watchTable holds the watches of a session.
type watchTable struct {
	mu      sync.Mutex
	watches map[watchKey]*sharedWatch
	ended   error
}

func (t *watchTable) subscribe(key watchKey) (w *Watch, armed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	shared := t.watches[key]
	if shared == nil {
		shared = &sharedWatch{key: key, subscribers: make(map[*Watch]struct{})}
		if t.watches == nil {
			t.watches = make(map[watchKey]*sharedWatch)
		}
		t.watches[key] = shared
	}
	events := make(chan Event, 1)
	w = &Watch{C: events, events: events, table: t, shared: shared}
	shared.subscribers[w] = struct{}{}
	if t.ended != nil {
		t.fire(shared, EventSessionEnded, t.ended, nil)
	}
	return w, shared.armed
}

func (t *watchTable) arm(shared *sharedWatch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	shared.armed = true
}

// dropIfUnused forgets a watch that neither the server nor a subscriber has.
func (t *watchTable) dropIfUnused(shared *sharedWatch) {
	if !shared.fired && !shared.armed && len(shared.subscribers) == 0 {
		shared.fired = true
		delete(t.watches, shared.key)
	}
}

// dispatch delivers an event from the server, or one that concerns both of a path's watches.
func (t *watchTable) dispatch(kind EventType, path string) {
	var callbacks []func()
	t.mu.Lock()
	if kind != EventChildrenChanged {
		callbacks = t.fire(t.watches[watchKey{path, false}], kind, nil, callbacks)
	}
	if kind != EventCreated && kind != EventDataChanged {
		callbacks = t.fire(t.watches[watchKey{path, true}], kind, nil, callbacks)
	}
	t.mu.Unlock()
	for _, callback := range callbacks {
		callback()
	}
}

// fireAll fires every watch; with an error, also those still to come.
func (t *watchTable) fireAll(kind EventType, err error) {
	var callbacks []func()
	t.mu.Lock()
	if err != nil {
		t.ended = err
	}
	for _, shared := range t.watches {
		callbacks = t.fire(shared, kind, err, callbacks)
	}
	t.mu.Unlock()
	for _, callback := range callbacks {
		callback()
	}
}

// fire runs under mu, and adds to callbacks what must run after it is released.
func (t *watchTable) fire(shared *sharedWatch, kind EventType, err error, callbacks []func()) []func() {
	if shared == nil {
		return callbacks
	}
	shared.fired = true
	delete(t.watches, shared.key)
	event := Event{Type: kind, Path: shared.key.path, Err: err}
	for w := range shared.subscribers {
		if notify := w.notify; notify != nil {
			callbacks = append(callbacks, func() { notify(event) })
		} else {
			w.events <- event
		}
	}
	shared.subscribers = nil
	return callbacks
}
