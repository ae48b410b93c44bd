package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/recipes/internal/follow"
)

// retryPause follows a refusal, such as a missing permission or a full quota.
const retryPause = time.Second

// Entry is a registered instance. It puts its node back after a session expires
// or someone deletes it, until Deregister, the client's Close, or a later
// Register of the same ID. It is safe for concurrent use.
type Entry struct {
	claim    claim // belongs to run
	health   *healthCheck
	follower *follow.Follower

	ctx    context.Context
	cancel context.CancelCauseFunc
	wake   chan struct{}
	done   chan struct{} // closed once the node is gone
	result error         // of removing it

	mu        sync.Mutex
	instance  Instance
	unhealthy error
	refused   error          // why the last write failed
	dirty     bool           // the node may differ from instance and unhealthy
	waiters   []chan<- error // for the next write
	seen      struct{ written, session int64 }
}

// A RegisterOption adjusts one registration.
type RegisterOption func(*Entry)

// Register lists an instance, and returns once others can see it. ctx bounds
// only this call. If the ID is taken, the older entry is replaced with no gap
// and ends with ErrReplaced.
func (r *Registry) Register(ctx context.Context, instance Instance, options ...RegisterOption) (*Entry, error) {
	instance = instance.clone()
	instance.ID, instance.Registered = cmp.Or(instance.ID, rand.Text()), time.Now()
	e := &Entry{claim: claim{client: r.client, owner: rand.Text()}, instance: instance, wake: make(chan struct{}, 1), done: make(chan struct{})}
	for _, option := range options {
		option(e)
	}
	var dirErr, pathErr error
	e.claim.dir, dirErr = child(r.base, instance.Name)
	e.claim.path, pathErr = child(e.claim.dir, instance.ID)
	if err := cmp.Or(dirErr, pathErr, instance.validate(), e.health.validate()); err != nil {
		return nil, fmt.Errorf("register: %w", err)
	}
	if err := e.start(ctx); err != nil {
		return nil, fmt.Errorf("register %q: %w", e.claim.path, err)
	}
	return e, nil
}

func (i Instance) clone() Instance {
	i.Metadata, i.Payload, i.URISpec = maps.Clone(i.Metadata), slices.Clone(i.Payload), slices.Clone(i.URISpec)
	return i
}

func (e *Entry) start(ctx context.Context) error {
	c := e.claim.client
	if e.health != nil {
		e.unhealthy = e.health.run(ctx)
	}
	err := e.claim.assert(ctx, e.Instance(), false)
	if err == nil {
		e.seen.written, e.seen.session = e.claim.written, e.claim.session
		e.follower, err = follow.Start(c, follow.Target{Path: e.claim.path}, e.observe)
	}
	if err != nil {
		go e.claim.abandon()
		return err
	}
	e.ctx, e.cancel = context.WithCancelCause(c.Context())
	go e.run()
	if e.health != nil {
		go e.health.repeat(e.ctx, e.setHealth)
	}
	_ = e.follower.Wait(ctx) // so that Status is live; the instance is registered either way
	return nil
}

func (e *Entry) observe(update follow.Update) error {
	e.change(func() {
		e.seen.session = update.Session.ID()
		if update.Missing {
			e.seen.written = 0
		}
		for _, change := range update.Changes {
			if e.seen.written = 0; change.Stat != nil {
				e.seen.written = change.Stat.Mzxid
			}
		}
	})
	return nil
}

// change applies modify under the lock and has run look at the result.
func (e *Entry) change(modify func()) {
	e.mu.Lock()
	modify()
	e.mu.Unlock()
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

// run is the only writer of the node.
func (e *Entry) run() {
	defer close(e.done)
	var retry <-chan time.Time
	for e.ctx.Err() == nil {
		select {
		case <-e.wake:
		case <-retry:
		case <-e.ctx.Done():
			continue
		}
		if err := e.write(); errors.Is(err, ErrReplaced) {
			e.cancel(ErrReplaced)
		} else if err != nil || e.seemsMissing() { // if it goes again unseen, the follower has no news
			retry = time.After(retryPause)
		}
	}
	e.follower.Close()
	if e.result = e.Err(); errors.Is(e.result, ErrDeregistered) {
		e.result = e.claim.withdraw(e.claim.client.Context())
	}
}

func (e *Entry) seemsMissing() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.seen.written == 0
}

func (e *Entry) write() error {
	e.mu.Lock()
	want, waiters := e.instanceLocked(), e.waiters
	// What was seen may lag behind the claim's own writes.
	disturbed := e.seen.written == 0 || e.seen.written > e.claim.written || e.seen.session != e.claim.session
	needed := e.dirty || e.refused != nil || disturbed
	e.dirty, e.waiters = false, nil
	e.mu.Unlock()
	if !needed {
		return nil
	}
	err := e.claim.assert(e.ctx, want, !disturbed)
	if e.ctx.Err() != nil {
		return nil // the waiters see the end themselves
	}
	e.mu.Lock()
	e.refused = err
	e.mu.Unlock()
	for _, waiter := range waiters {
		waiter <- err
	}
	return err
}

// Instance returns the instance as the entry announces it.
func (e *Entry) Instance() Instance {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.instanceLocked().clone()
}

func (e *Entry) instanceLocked() Instance {
	instance := e.instance
	instance.Drained = instance.Drained || e.unhealthy != nil
	return instance
}

// Update changes anything but the instance's name and ID, and waits until that
// is stored. If ctx ends first, the change is still stored when it can be.
// modify must not call the entry's methods.
func (e *Entry) Update(ctx context.Context, modify func(*Instance)) error {
	var err error
	stored := make(chan error, 1)
	e.change(func() {
		next := e.instance.clone()
		modify(&next)
		if err = cmp.Or(e.Err(), next.validate()); next.Name != e.instance.Name || next.ID != e.instance.ID {
			err = fmt.Errorf("%w: its name and ID cannot change", ErrInvalid)
		}
		if err == nil {
			e.instance, e.dirty, e.waiters = next.clone(), true, append(e.waiters, stored)
		}
	})
	if err == nil {
		select {
		case err = <-stored:
		case <-e.ctx.Done():
			err = e.Err()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return fmt.Errorf("update %q: %w", e.claim.path, err)
	}
	return nil
}

// Drain keeps the instance listed but has watchers leave it out, so that it can
// finish its requests. It is an Update.
func (e *Entry) Drain(ctx context.Context) error {
	return e.Update(ctx, func(i *Instance) { i.Drained = true })
}

// Resume ends a Drain. It does not overrule a failing health check.
func (e *Entry) Resume(ctx context.Context) error {
	return e.Update(ctx, func(i *Instance) { i.Drained = false })
}

// Deregister ends the entry and removes its node, even if ctx has ended or the
// servers are away; ctx bounds only the wait. Nil means that the node is gone,
// and ErrReplaced that it was a successor's, which stays. It is safe to repeat.
func (e *Entry) Deregister(ctx context.Context) error {
	e.cancel(ErrDeregistered)
	select {
	case <-e.done:
	case <-ctx.Done():
	}
	select {
	case <-e.done:
		return e.result
	default:
		return fmt.Errorf("deregister %q: %w", e.claim.path, ctx.Err())
	}
}

// Close is Deregister with a wait of at most client.DefaultSessionTimeout.
func (e *Entry) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), client.DefaultSessionTimeout)
	defer cancel()
	return e.Deregister(ctx)
}

// Done is closed when the entry ends.
func (e *Entry) Done() <-chan struct{} { return e.ctx.Done() }

// Err returns nil until the entry ends, and then ErrReplaced, ErrDeregistered or
// client.ErrClosed.
func (e *Entry) Err() error { return context.Cause(e.ctx) }

// Status returns the entry's health. It is Live while it is connected and its
// node exists.
func (e *Entry) Status() Status {
	status := e.follower.Status()
	e.mu.Lock()
	defer e.mu.Unlock()
	status.Live = status.Live && e.Err() == nil && e.seen.written != 0
	status.Err = cmp.Or(e.Err(), status.Err, e.refused, e.unhealthy)
	return status
}
