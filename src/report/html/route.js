// The view and its choices are in the address, so that Back and reload keep them, and a link can
// be passed on. What is merely unfolded is in the history's entry.
/* exported route */

const route = {
  read: () => Object.fromEntries(new URLSearchParams(location.hash.slice(1))),
  link: choices => `#${new URLSearchParams(Object.entries(choices).filter(([, value]) => value))}`,

  // Makes a step that Back undoes, and draws the view anew.
  go(choices) {
    if (route.link(choices) === route.link(route.read()))
      return;
    history.pushState(null, "", route.link(choices));
    dispatchEvent(new PopStateEvent("popstate"));
  },

  change: choices => route.go({...route.read(), ...choices}),

  // Makes no step and draws nothing, as for a letter typed in a search.
  amend: choices => history.replaceState(history.state, "", route.link({...route.read(), ...choices})),

  recall: (name, otherwise) => (history.state && name in history.state ? history.state[name] : otherwise),
  remember: (name, value) => history.replaceState({...history.state, [name]: value}, ""),
};
