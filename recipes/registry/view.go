package registry

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A view is a service at one moment. Its lists are sorted by ID, never change,
// and share unchanged instances with earlier views.
type view struct {
	all, serving []*Instance
	// These are worked out on first use, so that a change costs little.
	instances  func() []Instance // serving, by value
	weightSums func() []uint64   // of serving, up to and including each
}

// after returns the view with edits, which are sorted by ID. It copies the lists, but looks at few of their instances.
func (v *view) after(edits []edit) (next view, changed bool) {
	all, changed := merge(v.all, edits)
	undrained, allServe := slices.Clone(edits), len(v.serving) == len(v.all)
	for i, e := range edits {
		if e.instance != nil && e.instance.Drained {
			undrained[i].instance, allServe = nil, false
		}
	}
	serving := all
	if !allServe {
		serving, _ = merge(v.serving, undrained)
	}
	return newView(all, serving), changed
}

func newView(all, serving []*Instance) view {
	return view{
		all: all, serving: serving,
		instances: sync.OnceValue(func() []Instance { return values(serving) }),
		weightSums: sync.OnceValue(func() []uint64 {
			sums, sum := make([]uint64, len(serving)), uint64(0)
			for i, instance := range serving {
				sum += uint64(instance.Weight)
				sums[i] = sum
			}
			return sums
		}),
	}
}

func values(instances []*Instance) []Instance {
	list := make([]Instance, len(instances))
	for i, instance := range instances {
		list[i] = *instance
	}
	return list
}

// An edit sets the instance with an ID, or with nil removes it.
type edit struct {
	id       string
	instance *Instance
}

// merge applies edits, which are sorted by ID, to a copy of old.
func merge(old []*Instance, edits []edit) (merged []*Instance, changed bool) {
	merged = make([]*Instance, 0, len(old)+len(edits))
	for _, e := range edits {
		at, found := slices.BinarySearchFunc(old, e.id, func(i *Instance, id string) int { return strings.Compare(i.ID, id) })
		merged, old = append(merged, old[:at]...), old[at:]
		if found && reflect.DeepEqual(old[0], e.instance) {
			continue // it registered again, unchanged
		}
		if found {
			old = old[1:]
		}
		if e.instance != nil {
			merged = append(merged, e.instance)
		}
		changed = changed || found || e.instance != nil
	}
	return append(merged, old...), changed
}

func difference(old, current []*Instance) Change {
	var c Change
	for len(old) > 0 || len(current) > 0 {
		switch {
		case len(old) > 0 && len(current) > 0 && (old[0] == current[0] || old[0].ID == current[0].ID):
			if old[0] != current[0] {
				c.Updated = append(c.Updated, *current[0])
			}
			old, current = old[1:], current[1:]
		case len(old) == 0 || len(current) > 0 && current[0].ID < old[0].ID:
			c.Added, current = append(c.Added, *current[0]), current[1:]
		default:
			c.Removed, old = append(c.Removed, *old[0]), old[1:]
		}
	}
	return c
}
