package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"
)

const (
	maxCallsInFlight = 4096
	// strangeCodePause follows a reply that leaves a write's outcome unknown.
	// Callers repeat such a write, and the server may well answer alike.
	strangeCodePause = 20 * time.Millisecond

	// Encoded sizes, for the check against the server's limit.
	requestHeaderSize = 8
	intSize           = 4
	flagSize          = 1
)

// operations gives Client and Session their methods on nodes.
type operations struct {
	client *Client
	pinned *Session // nil to use whichever session is current
}

// call is one request to the library, which has no contexts.
type call[T any] struct {
	op    string
	path  string // as the caller knows it
	size  int    // of the encoded body
	write bool
	// repeatable marks a write that is harmless to apply twice.
	repeatable bool
	// followers is how many more requests send makes without waiting for a reply.
	followers int32
	send      func(*Session) (T, error)
	// undo, if set, disposes of a result that came after the caller had left.
	undo func(*Session, T)
}

// pathCall describes a request about one node, with extra bytes after the path.
type pathCall[T any] struct {
	op    string
	extra int
	write bool
	send  func(s *Session, serverPath string) (T, error)
	undo  func(*Session, T)
}

func (p pathCall[T]) on(ctx context.Context, o *operations, path string) (result T, err error) {
	serverPath, err := o.client.chroot.resolve(path, false)
	if err != nil {
		return result, &Error{Op: p.op, Path: path, Err: err}
	}
	return call[T]{
		op: p.op, path: path, size: intSize + len(serverPath) + p.extra, write: p.write, undo: p.undo,
		send: func(s *Session) (T, error) { return p.send(s, serverPath) },
	}.do(ctx, o)
}

// do sends the call, again if that is safe, and returns an *Error on failure.
func (c call[T]) do(ctx context.Context, o *operations) (T, error) {
	var none T
	if size, limit := requestHeaderSize+c.size, o.client.settings.maxRequestSize; size > limit {
		return none, c.fail(fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, limit))
	}
	for {
		s, l, err := o.connection(ctx)
		if err != nil {
			return none, c.fail(err)
		}
		result, err := c.attempt(ctx, s, l)
		if err == nil {
			return result, nil
		}
		if err = c.judge(ctx, s, l, err); err != nil {
			return result, c.fail(err)
		}
	}
}

func (c call[T]) fail(err error) error { return &Error{Op: c.op, Path: c.path, Err: err} }

// connection waits until a call can be sent.
func (o *operations) connection(ctx context.Context) (*Session, *link, error) {
	if o.pinned != nil {
		l, err := o.pinned.await(ctx)
		return o.pinned, l, err
	}
	for {
		s, err := o.client.Session(ctx)
		if err != nil {
			return nil, nil, err
		}
		if l, err := s.await(ctx); err == nil || s.Err() == nil {
			return s, l, err
		}
	}
}

// interrupted is the error of a caller that stopped waiting.
type interrupted struct {
	error
	sent bool
}

// judge turns a failed attempt into the caller's error, or nil to try again.
func (c call[T]) judge(ctx context.Context, s *Session, l *link, err error) error {
	if refusal, ok := refusals[err.Error()]; ok {
		return refusal
	}
	changes := c.write && !c.repeatable
	if left, ok := errors.AsType[interrupted](err); ok {
		if err = left.error; !left.sent {
			return err
		}
	} else if errors.Is(err, zk.ErrNoServer) { // never sent
		return nil
	} else if errors.Is(err, zk.ErrSessionExpired) {
		s.end(ErrSessionExpired)
		return nil
	} else if unanswered(err) {
		s.leave(l, nil)
		if !changes {
			return nil
		}
		if err = s.Err(); err == nil {
			err = errConnectionLost
		}
	} else if changes {
		sleep(ctx, strangeCodePause)
	}
	if changes {
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	return err
}

// attempt sends the call once and waits for its answer or the end of ctx.
func (c call[T]) attempt(ctx context.Context, s *Session, l *link) (T, error) {
	if ctx.Done() == nil || ctx == s.ctx {
		return c.exchange(s, l) // the end of the session interrupts the library
	}
	type answer struct {
		result T
		err    error
	}
	var none T
	select {
	case s.slots <- struct{}{}:
	case <-ctx.Done():
		return none, interrupted{ctx.Err(), false}
	}
	answers := make(chan answer, 1)
	go func() {
		result, err := c.exchange(s, l)
		<-s.slots
		answers <- answer{result, err}
	}()
	select {
	case a := <-answers:
		return a.result, a.err
	case <-ctx.Done():
	}
	if c.write {
		s.addAbandoned(1)
	}
	go func() {
		if a := <-answers; a.err == nil && c.undo != nil {
			c.undo(s, a.result)
		}
		if c.write {
			s.addAbandoned(-1)
		}
	}()
	return none, interrupted{ctx.Err(), true}
}

func (c call[T]) exchange(s *Session, l *link) (T, error) {
	var sent time.Time
	if c.write {
		sent = time.Now()
	}
	l.out.expect(1 + c.followers)
	result, err := c.send(s)
	if err == nil && c.write {
		s.committed(l, sent)
	} else if err != nil && !refused(err) {
		go l.out.flush() // the socket may be stuck
	}
	return result, err
}
