package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

const (
	maxReplySize    = 1 << 29
	librarySendSize = 1536 << 10 // go-zookeeper's own send buffer
)

// Session is one session of a [Client]: the lifetime of ephemeral nodes and
// watches. It moves from connection to connection until it expires, has had
// no connection for longer than its timeout, or the client closes.
type Session struct {
	operations
	conn    *zk.Conn // never reused: the library would carry requests over into a new session
	dialer  *dialer
	watches watchTable
	leases  leaseTable
	slots   chan struct{} // bounds the goroutines of calls in flight

	ctx    context.Context
	cancel context.CancelCauseFunc

	id        atomic.Int64
	timeout   atomic.Int64  // a time.Duration
	ephemeral atomic.Bool   // whether an ephemeral node may have been created
	farewell  atomic.Bool   // whether to end with a close request
	zxid      atomic.Int64  // the newest that any reply carried
	greeted   chan struct{} // signalled after each handshake

	rewatching sync.Mutex // orders the requests of updateHints, and guards lent
	lent       bool       // Conn has been called, so there may be watches that the table lacks

	mu          sync.Mutex
	link        *link         // the newest connection that was ready for calls
	abandoned   int           // writes whose callers left and whose answers are due
	changed     chan struct{} // closed when link or abandoned changes
	reconnected chan struct{}
}

// openSession starts to connect. A client's first session cannot have seen
// anything newer than its server has, so it needs no probe before it reads.
func openSession(c *Client, first bool) *Session {
	s := &Session{
		slots:       make(chan struct{}, maxCallsInFlight),
		greeted:     make(chan struct{}, 1),
		changed:     make(chan struct{}),
		reconnected: make(chan struct{}),
	}
	s.operations = operations{client: c, pinned: s}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.timeout.Store(int64(c.settings.timeout))
	s.dialer = &dialer{session: s, parked: make(chan struct{})}

	sendBuffer := func(*zk.Conn) {}
	if size := c.settings.maxRequestSize + lengthSize; size > librarySendSize {
		sendBuffer = zk.WithMaxConnBufferSize(size)
	}
	// Connect fails only without servers or in the host provider's Init.
	conn, events, _ := zk.Connect(c.servers, c.settings.timeout,
		zk.WithHostProvider(s.dialer), zk.WithDialer(s.dialer.dial), zk.WithEventCallback(s.onEvent),
		zk.WithLogger(slog.NewLogLogger(c.settings.logger.Handler(), slog.LevelDebug)), zk.WithLogInfo(false),
		zk.WithMaxBufferSize(maxReplySize), sendBuffer)
	s.conn = conn
	c.running.Go(func() { s.serve(first) })
	c.running.Go(func() {
		<-s.Done()
		s.dialer.stop(s.farewell.Load())
		for range events { //nolint:revive // closed when the library's goroutines are gone
		}
	})
	return s
}

// onEvent runs on the library's goroutines, in the order of the wire. It must
// not block or call the Conn.
func (s *Session) onEvent(event zk.Event) {
	switch {
	case event.Type != zk.EventSession:
		if root := s.client.chroot; event.Type >= zk.EventNodeCreated && strings.HasPrefix(event.Path+"/", string(root)+"/") {
			kind, path := EventType(event.Type), root.strip(event.Path)
			s.dialer.latest.Load().hints.dispatch(kind, path)
			s.watches.dispatch(kind, path)
		}
	case event.State == zk.StateHasSession:
		signal(s.greeted)
	case event.State == zk.StateExpired:
		s.end(ErrSessionExpired) // before the library can dial for a new session
	case event.State == zk.StateDisconnected:
		s.dialer.disconnected()
	}
}

// serve prepares each connection for calls and then keeps it alive.
func (s *Session) serve(fresh bool) {
	// Only a server can report expiry, and one with wiped data never does.
	giveUp := time.AfterFunc(time.Hour, func() {
		s.end(fmt.Errorf("%w (no server for %v)", ErrSessionExpired, s.Timeout()))
	})
	giveUp.Stop()
	defer giveUp.Stop()

	credentials := s.client.settings.credentials
	for {
		select {
		case <-s.greeted:
		case <-s.Done():
			return
		}
		l := s.dialer.latest.Load()
		if !l.greeted.Load() || l == s.link {
			continue // the signal was about an earlier connection
		}
		s.timeout.Store(int64(l.timeout))
		s.leases.shorten(l.opened, l.timeout)
		if s.id.CompareAndSwap(0, s.conn.SessionID()) {
			giveUp.Reset(l.timeout)
		}

		var err error
		if credentials, err = s.authenticate(l, credentials); err == nil && !fresh {
			// The probe also settles every write that an earlier connection lost.
			err = s.probe(l)
		}
		fresh = false
		if errors.Is(err, ErrAuthFailed) {
			s.client.noteError(err)
			s.end(fmt.Errorf("%w (%w)", ErrSessionExpired, err))
		}
		if err != nil || l.isClosed() {
			s.leave(l, err)
			continue
		}
		giveUp.Stop()
		s.publish(l)
		s.client.running.Go(func() { s.keepAlive(l) })
		<-l.closed // not keepAlive's return: its last probe may wait for the next connection
		giveUp.Reset(l.timeout)
	}
}

// authenticate presents credentials and returns those that are still to be
// accepted. The library itself repeats the accepted ones on each connection.
func (s *Session) authenticate(l *link, credentials []credential) ([]credential, error) {
	for ; len(credentials) > 0; credentials = credentials[1:] {
		stop := l.expectReplies(s.dialer.patience())
		err := s.conn.AddAuth(credentials[0].scheme, credentials[0].secret)
		if stop(); err == nil && l.isClosed() {
			err = errConnectionLost // perhaps before the library noted the credential for the next one
		}
		if err != nil {
			return credentials, err
		}
	}
	return nil, nil
}

// publish hands a prepared connection to the callers.
func (s *Session) publish(l *link) {
	s.dialer.stalls.Store(0)
	s.watches.fireAll(EventReconnected, nil)
	s.mu.Lock()
	s.link = l
	s.broadcast()
	close(s.reconnected)
	s.reconnected = make(chan struct{})
	s.mu.Unlock()
	s.client.adopt(s)
	s.client.settings.logger.Info("connected", "server", l.server, "session", fmt.Sprintf("%#x", s.ID()), "timeout", l.timeout)
}

// leave drops a connection on which a request failed. Closing the session
// fails every request too, and needs the connection to say so.
func (s *Session) leave(l *link, cause error) {
	if s.Err() == nil {
		l.fail(cause)
	}
}

// broadcast wakes the callers in await. The caller holds mu.
func (s *Session) broadcast() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// await returns the connection once a call may be sent on it. Waiting for
// abandoned writes keeps them from overtaking what their callers do next.
func (s *Session) await(ctx context.Context) (*link, error) {
	for {
		if err := s.Err(); err != nil {
			return nil, err
		}
		s.mu.Lock()
		l, abandoned, changed := s.link, s.abandoned, s.changed
		s.mu.Unlock()
		if abandoned == 0 && !l.isClosed() {
			return l, ctx.Err()
		}
		select {
		case <-changed:
		case <-s.Done():
		case <-ctx.Done():
			return nil, s.client.explain(ctx.Err())
		}
	}
}

func (s *Session) addAbandoned(delta int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandoned += delta
	s.broadcast()
}

// end finishes the session; the first cause counts. Holders hear of it first.
func (s *Session) end(cause error) {
	s.leases.revoke(cause)
	s.cancel(cause)
	s.watches.fireAll(EventSessionEnded, s.Err())
}

// close ends the session on the servers too, if one can be reached.
func (s *Session) close() error {
	if s.Err() != nil {
		return nil
	}
	if s.ephemeral.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
		defer cancel()
		_ = s.WaitConnected(ctx) // the missing acknowledgement is reported below
	}
	s.farewell.Store(s.Connected())
	s.end(ErrClosed)
	s.client.running.Wait()
	if s.ephemeral.Load() && errors.Is(s.Err(), ErrClosed) && !s.currentLink().closeAnswered.Load() {
		return fmt.Errorf("close session %#x: %w: its ephemeral nodes may stay until it expires", s.ID(), ErrOutcomeUnknown)
	}
	return nil
}

func (s *Session) currentLink() *link {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.link
}

// ID returns the session's id, the EphemeralOwner of its nodes.
func (s *Session) ID() int64 { return s.id.Load() }

// Timeout returns the session timeout that the server granted.
func (s *Session) Timeout() time.Duration { return time.Duration(s.timeout.Load()) }

// Server returns the address of the current or last connection.
func (s *Session) Server() string { return s.currentLink().server }

// Done returns a channel that is closed when the session ends.
func (s *Session) Done() <-chan struct{} { return s.ctx.Done() }

// Err returns nil until the session ends, and then an [ErrSessionExpired] or
// [ErrClosed].
func (s *Session) Err() error { return context.Cause(s.ctx) }

// Context returns a context that ends with the session, with Err as its cause.
func (s *Session) Context() context.Context { return s.ctx }

// Connected reports whether the session has a working connection.
func (s *Session) Connected() bool { return s.Err() == nil && !s.currentLink().isClosed() }

// WaitConnected waits until the session has a working connection, it ends, or
// ctx does.
func (s *Session) WaitConnected(ctx context.Context) error {
	_, err := s.await(ctx)
	return err
}

// Disconnected returns a channel that is closed when the present connection is
// lost. Between connections it is closed already.
func (s *Session) Disconnected() <-chan struct{} { return s.currentLink().closed }

// Reconnected returns a channel that is closed when the session next gains a
// connection. It stays open if the session ends instead.
func (s *Session) Reconnected() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reconnected
}

// Conn returns the go-zookeeper connection, for code that needs one. It knows
// nothing of the chroot, ends with the session, and must not be closed.
func (s *Session) Conn() *zk.Conn {
	s.ephemeral.Store(true)
	s.rewatching.Lock()
	defer s.rewatching.Unlock()
	s.lent = true
	return s.conn
}
