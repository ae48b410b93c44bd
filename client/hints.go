package client

import (
	"encoding/binary"
	"slices"
	"sync"
)

// The requests for a recursive watch, which the library does not know. It drops
// their replies, since their xids are negative.
const (
	opAddWatch      = 106
	opRemoveWatches = 18
	modeRecursive   = 1
	// typeAny is the one way to remove it that all servers share.
	typeAny = 3
)

// HintChildren calls hint for each child of path that is created or deleted,
// until stop is called or the present connection ends. That names the child,
// which the event of ChildrenW does not. hint runs on the connection's reader,
// so it must not block or make requests.
//
// Hints only speed things up: keep a ChildrenW to be sure. They start a moment
// after the call, leave out nodes that the client may not read, and need
// ZooKeeper 3.6. Up to 3.8, they end when the session watches path's own data.
// Their start and end fire the session's watches on path with [EventReconnected],
// so a session whose Conn has been taken gets none.
func (s *Session) HintChildren(path string, hint func(Event)) (stop func()) {
	if ValidatePath(path) != nil || s.client.lacksHints.Load() {
		return func() {}
	}
	l := s.currentLink()
	if l.hints.subscribe(path, &hint) {
		go s.updateHints(l, path)
	}
	return func() {
		if l.hints.unsubscribe(path, &hint) {
			go s.updateHints(l, path)
		}
	}
}

// updateHints sets or removes the server's watch, as the table has it now.
// Either can take the path's other watches with it.
func (s *Session) updateHints(l *link, path string) {
	s.rewatching.Lock()
	defer s.rewatching.Unlock()
	if s.lent || l.isClosed() {
		return
	}
	if len(l.hints.of(path)) > 0 {
		l.out.write(watchFrame(opAddWatch, s.client.chroot.add(path), modeRecursive))
	} else {
		l.out.write(watchFrame(opRemoveWatches, s.client.chroot.add(path), typeAny))
	}
	s.watches.dispatch(EventReconnected, path)
}

func watchFrame(op int32, serverPath string, argument int32) []byte {
	size := int32(len(serverPath))
	frame, _ := binary.Append(nil, binary.BigEndian, []int32{requestHeaderSize + 2*intSize + size, -op, op, size})
	return binary.BigEndian.AppendUint32(append(frame, serverPath...), uint32(argument))
}

// hintTable holds the hint functions of one connection, by path.
type hintTable struct {
	mu    sync.Mutex
	hints map[string][]*func(Event) // the lists are never changed in place
}

func (t *hintTable) of(path string) []*func(Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.hints[path]
}

// subscribe reports whether hint is the first on its path.
func (t *hintTable) subscribe(path string, hint *func(Event)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hints == nil {
		t.hints = make(map[string][]*func(Event))
	}
	t.hints[path] = append(slices.Clip(t.hints[path]), hint)
	return len(t.hints[path]) == 1
}

// unsubscribe reports whether hint was the last on its path.
func (t *hintTable) unsubscribe(path string, hint *func(Event)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	hints, found := t.hints[path]
	t.hints[path] = slices.DeleteFunc(slices.Clone(hints), func(other *func(Event)) bool { return other == hint })
	if len(t.hints[path]) > 0 {
		return false
	}
	delete(t.hints, path)
	return found
}

func (t *hintTable) dispatch(kind EventType, path string) {
	if kind == EventCreated || kind == EventDeleted {
		for _, hint := range t.of(parentOf(path)) {
			(*hint)(Event{Type: kind, Path: path})
		}
	}
}
