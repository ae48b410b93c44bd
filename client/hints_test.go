package client_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/internal/testbed"
	"github.com/paddock-zk/paddock/internal/wire"
)

// awaitRequests returns once the server has handled that many requests of a kind.
func (e *env) awaitRequests(c *client.Client, op wire.Op, n int) {
	e.t.Helper()
	testbed.Eventually(e.t, op.String(), func() bool { return len(e.proxy.Requests(testbed.Match(op, ""))) == n })
	testbed.Must(e.t, c.Barrier(e.t.Context()))
}

func TestHintsNameChildrenUntilStopped(t *testing.T) {
	onServers(t, func(t *testing.T, e *env) {
		c := e.connect()
		e.create("/dir")
		hints := make(chan client.Event, 8)
		stopOther := e.session(c).HintChildren("/dir", func(client.Event) {})
		stop := e.session(c).HintChildren("/dir", func(event client.Event) { hints <- event })
		e.awaitRequests(c, wire.OpAddWatch, 1)
		stopOther()
		e.create("/dir/a")
		e.create("/dir/a/deeper")
		testbed.Must(t, c.DeleteAll(t.Context(), "/dir/a"))
		equal(t, testbed.Receive(t, "a hint", hints), client.Event{Type: client.EventCreated, Path: "/dir/a"})
		equal(t, testbed.Receive(t, "a hint", hints), client.Event{Type: client.EventDeleted, Path: "/dir/a"})

		_, _, watch, err := c.ChildrenW(t.Context(), "/dir")
		testbed.Must(t, err)
		stop()
		fired(t, watch, client.EventReconnected)
		e.awaitRequests(c, wire.OpRemoveWatches, 1)
		watched, err := testbed.FourLetterWord(e.addr, "wchp")
		testbed.Must(t, err)
		equal(t, strings.Contains(watched, e.root+"/dir"), false)

		e.proxy.Forget()
		_, _, watch, err = c.ChildrenW(t.Context(), "/dir")
		testbed.Must(t, err)
		e.create("/dir/b")
		fired(t, watch, client.EventChildrenChanged)
		equal(t, len(e.proxy.Events()), 1)
	})
}

func TestHintsCostNoWatchItsEvent(t *testing.T) {
	onServers(t, func(t *testing.T, e *env) {
		c := e.connect()
		s := e.session(c)
		_, _, watch, err := s.ChildrenW(t.Context(), "/")
		testbed.Must(t, err)
		stop := s.HintChildren("/", func(client.Event) {})
		fired(t, watch, client.EventReconnected)

		_, _, events, err := s.Conn().ChildrenW(e.root)
		testbed.Must(t, err)
		stop()
		defer s.HintChildren("/", func(client.Event) {})()
		testbed.Must(t, s.Barrier(t.Context()))
		e.create("/a")
		equal(t, testbed.Receive(t, "the event", events).Path, e.root)
	})
}

func TestOldServerIsAskedForHintsOnce(t *testing.T) {
	onServers(t, func(t *testing.T, e *env) {
		asked := make(chan struct{}, 2)
		c := e.connect(withMeddler(func(frame []byte) error {
			if bytes.HasPrefix(frame[8:], []byte{0, 0, 0, byte(wire.OpAddWatch)}) {
				frame[11] = 99 // as unknown to this server as addWatch is to ZooKeeper 3.5
				asked <- struct{}{}
			}
			return nil
		}))
		s := e.session(c)
		reconnected := s.Reconnected()
		s.HintChildren("/", func(client.Event) {})
		testbed.Receive(t, "a new connection", reconnected)
		s.HintChildren("/", func(client.Event) {})
		testbed.Must(t, s.Barrier(t.Context()))
		equal(t, len(asked), 1)
	})
}
