package registry

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/recipes/internal/follow"
)

// Service is a local view of one service's instances. It is safe for concurrent
// use.
//
// The view stays as it is while the watch has no connection. Instances that are
// found gone after that may have suffered the same outage, so they stay for one
// more session timeout, in which they can register again.
type Service struct {
	name, dir string
	follower  *follow.Follower
	problems  follow.Problems // belongs to the follower
	view      follow.Cell[view]

	mu       sync.Mutex     // orders changes of view
	vanished map[string]int // by ID, the steps of grace that are left
	grace    *time.Timer
}

// Watch follows the service with that name, which need not exist yet, until
// Close or the client's. It returns once the instances are loaded; ctx bounds
// only that wait. An instance that cannot be read or decoded is reported and
// skipped.
func (r *Registry) Watch(ctx context.Context, name string) (*Service, error) {
	dir, err := child(r.base, name)
	if err != nil {
		return nil, err
	}
	s := &Service{name: name, dir: dir, problems: follow.Problems{Report: r.onError}, vanished: map[string]int{}}
	s.view.Store(newView(nil, nil))
	if s.follower, err = follow.Start(r.client, follow.Target{Path: dir, Scope: follow.Children}, s.apply); err != nil {
		return nil, err
	}
	if err = s.follower.Wait(ctx); err == nil {
		if denied, ok := errors.AsType[*client.Error](s.Status().Err); ok && denied.Path == dir {
			err = denied
		}
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Service) apply(update follow.Update) error {
	var edits []edit
	var vanished []string
	for _, change := range update.Changes {
		next, err := edit{id: path.Base(change.Path)}, change.Err
		if change.Stat != nil {
			var instance Instance
			if instance, err = decode(change.Path, change.Data); err == nil {
				next.instance = &instance
			}
		}
		s.problems.Set(change.Path, err)
		switch {
		case change.Path == s.dir:
		case update.Resync && change.Stat == nil && err == nil:
			vanished = append(vanished, next.id)
		default:
			edits = append(edits, next)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range vanished {
		s.vanished[id] = graceSteps
	}
	for _, e := range edits {
		delete(s.vanished, e.id)
	}
	s.edit(edits)
	if update.Resync && len(s.vanished) > 0 {
		s.startGrace(update.Session)
	}
	return s.problems.Err()
}

// graceSteps divides the session timeout, so that another outage sets the grace
// back by one step at most, and a series of them cannot prolong it for ever.
const graceSteps = 16

// startGrace drops each vanished instance once the watch has been connected for
// a session timeout in all.
func (s *Service) startGrace(session *client.Session) {
	s.stopGrace()
	lost := session.Disconnected()
	var timer *time.Timer
	timer = time.AfterFunc(session.Timeout()/graceSteps, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		select {
		case <-lost:
			return
		default:
		}
		if s.grace != timer {
			return
		}
		var edits []edit
		for _, id := range slices.Sorted(maps.Keys(s.vanished)) {
			if s.vanished[id]--; s.vanished[id] == 0 {
				delete(s.vanished, id)
				edits = append(edits, edit{id: id})
			}
		}
		if len(edits) > 0 {
			s.edit(edits)
		}
		if len(s.vanished) > 0 {
			timer.Reset(session.Timeout() / graceSteps)
		}
	})
	s.grace = timer
}

func (s *Service) stopGrace() {
	if s.grace != nil {
		s.grace.Stop()
		s.grace = nil
	}
}

func (s *Service) edit(edits []edit) {
	if next, changed := s.view.Load().after(edits); changed {
		s.view.Store(next)
	}
}

// Name returns the service's name.
func (s *Service) Name() string { return s.name }

// Instances returns the instances that take requests, sorted by ID, from memory.
// The slice and all in it are shared: do not change them.
func (s *Service) Instances() []Instance { return s.view.Load().instances() }

// All is Instances with the drained ones.
func (s *Service) All() []Instance { return values(s.view.Load().all) }

// Change is the difference between two results of Instances. Draining removes
// an instance.
type Change struct {
	Added, Updated, Removed []Instance
}

// Subscribe calls changed on a goroutine of its own until cancel is called or
// the watch ends: first with the present instances as Added, even if there are
// none, and then with each difference from what it was last told. A slow
// subscriber gets several changes as one, and delays nobody.
func (s *Service) Subscribe(changed func(Change)) (cancel func()) {
	return s.view.Subscribe(s.follower.Context(), func(seen, newest *view) {
		if seen == nil {
			changed(Change{Added: newest.instances()})
		} else if c := difference(seen.serving, newest.serving); len(c.Added)+len(c.Updated)+len(c.Removed) > 0 {
			changed(c)
		}
	})
}

// Status returns the watch's health. Err names a skipped instance, if any.
func (s *Service) Status() Status { return s.follower.Status() }

// Close ends the watch and its subscriptions. The last view stays readable. It
// is safe to repeat.
func (s *Service) Close() {
	s.follower.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopGrace()
}
