// Shows the traces that docs/_ext/playground wrote. It knows nothing about pooling or
// any other expression: a state lists the tensors, and what each output element reads.
"use strict";
(() => {
  let groups = 0; // each group of radio buttons needs a name of its own

  function element(tag, properties = {}, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  function unravel(position, shape) {
    const index = [];
    for (const extent of [...shape].reverse()) {
      index.unshift(position % extent);
      position = Math.floor(position / extent);
    }
    return index;
  }

  const shapeText = (shape) => `(${shape.join(", ")}${shape.length === 1 ? "," : ""})`;
  const counted = (n) => `${n} element${n === 1 ? "" : "s"}`;
  const cellText = (tensor, position) =>
    `${tensor.name}[${unravel(position, tensor.shape).join(", ")}] = ` +
    tensor.values[position];

  function radioGroup(title, values, start, onChange) {
    const name = `playground-${groups++}`;
    const options = values.map((value, n) => {
      const radio = element("input", { type: "radio", name, value, checked: n === start });
      radio.autocomplete = "off"; // or Back would restore it, and tell nobody
      radio.addEventListener("change", () => onChange(n));
      return element("label", {}, radio, element("span", {}, value));
    });
    return element("fieldset", { name: title }, element("legend", {}, title), ...options);
  }

  // A tensor as a grid for each plane. It takes one stop of the Tab key, and the arrow
  // keys move within it.
  class Grid {
    constructor(tensor, kind, onPoint) {
      const { name, shape, values } = tensor;
      this.columns = shape.at(-1);
      this.cells = values.map((value, position) => {
        const cell = element("button", { type: "button", tabIndex: -1 }, value);
        cell.setAttribute("aria-label", cellText(tensor, position));
        // "pointermove" and not "pointerenter": a mouse at rest must not take the
        // highlight back from the keyboard when the page scrolls under it.
        for (const type of ["focus", "click", "pointermove"]) {
          cell.addEventListener(type, () => onPoint(position));
        }
        cell.addEventListener("keydown", (event) => this.move(event, position));
        return cell;
      });
      this.tabTo(0);
      const title = [element("b", {}, name), ` shape ${shapeText(shape)}`];
      this.figure = element(
        "figure",
        { className: kind },
        element("figcaption", {}, ...title),
        element("div", { className: "planes" }, ...this.planes(shape)),
      );
      this.figure.dataset.name = name;
    }

    planes(shape) {
      const area = this.columns * (shape.at(-2) ?? 1);
      return Array.from({ length: this.cells.length / area }, (_, n) => {
        const cells = this.cells.slice(n * area, (n + 1) * area);
        const plane = element("div", { className: "plane" }, ...cells);
        plane.style.setProperty("--columns", this.columns);
        if (area < this.cells.length) plane.dataset.label = `[${n}, :, :]`;
        return plane;
      });
    }

    tabTo(position) {
      this.cells.forEach((cell, n) => (cell.tabIndex = n === position ? 0 : -1));
    }

    move(event, position) {
      const { columns } = this;
      const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns };
      if (event.key in steps) {
        event.preventDefault();
        this.cells[position + steps[event.key]]?.focus();
      }
    }

    show(chosen, linked) {
      this.cells.forEach((cell, n) => {
        cell.classList.toggle("chosen", n === chosen);
        cell.classList.toggle("linked", linked.includes(n));
      });
      if (chosen !== null) this.tabTo(chosen);
    }
  }

  // The tensors of one state, and a sentence that says what is lit.
  function diagram({ inputs, output }) {
    const caption = element("p", { className: "reads", role: "status" });
    const say = (text) => caption.textContent !== text && (caption.textContent = text);
    const grids = inputs.map(
      (tensor, which) => new Grid(tensor, "input", (at) => pointAtInput(which, at)),
    );
    const result = new Grid(output, "output", pointAtOutput);

    function pointAtOutput(position) {
      result.show(position, []);
      grids.forEach((grid, n) => grid.show(null, inputs[n].reads[position]));
      const parts = inputs
        .filter(({ reads }) => reads[position].length)
        .map(({ name, reads }) => `${counted(reads[position].length)} of ${name}`);
      const listed = new Intl.ListFormat("en-GB").format(parts) || "nothing";
      say(`${cellText(output, position)} reads ${listed}.`);
    }

    function pointAtInput(which, position) {
      const input = inputs[which];
      const readers = [...input.reads.keys()].filter((n) => input.reads[n].includes(position));
      grids.forEach((grid, n) => grid.show(n === which ? position : null, []));
      result.show(null, readers);
      say(`${cellText(input, position)} is read by ${counted(readers.length)} of ${output.name}.`);
    }

    // Start on an element that reads the most, which shows a whole window. The first
    // such would not do: a transpose leaves it where it is.
    const counts = output.values.map((_, n) => inputs.flatMap((x) => x.reads[n]).length);
    const busiest = [...counts.keys()].filter((n) => counts[n] === Math.max(...counts));
    pointAtOutput(busiest[Math.floor(busiest.length / 2)]);
    const figures = [...grids, result].map((grid) => grid.figure);
    return [caption, element("div", { className: "tensors" }, ...figures)];
  }

  function listing(code) {
    const text = element("pre", {}, code);
    const copy = element("button", { type: "button", className: "copy" }, "Copy");
    copy.addEventListener("click", () => {
      getSelection().selectAllChildren(text);
      // A page that is served over plain HTTP has no navigator.clipboard.
      copy.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
    });
    return element("div", { className: "listing" }, copy, text);
  }

  function showState(stage, state) {
    const shown = state.error
      ? [element("p", { className: "refusal", role: "status" }, state.error)]
      : diagram(state);
    stage.replaceChildren(...shown, listing(state.code));
  }

  // `chosen` maps a control's name to its choice, and outlives a change of lesson.
  function showLesson(place, { about, controls, states }, chosen, save) {
    const stage = element("div");
    const placeOf = ({ name, values, start }) =>
      values.includes(chosen[name]) ? values.indexOf(chosen[name]) : start;
    const update = () =>
      showState(stage, states[controls.reduce((n, c) => n * c.values.length + placeOf(c), 0)]);
    const fields = controls.map((control) =>
      radioGroup(control.name, control.values, placeOf(control), (n) => {
        chosen[control.name] = control.values[n];
        save();
        update();
      }),
    );
    const form = element("div", { className: "controls" }, ...fields);
    place.replaceChildren(element("p", {}, about), form, stage);
    update();
  }

  function menu(titles, start, onChange) {
    const options = titles.map((title, n) => new Option(title, title, false, n === start));
    const select = element("select", { name: "expression", autocomplete: "off" }, ...options);
    select.addEventListener("change", () => onChange(select.selectedIndex));
    return element("label", { className: "menu" }, "expression ", select);
  }

  // The choices are kept in the history's entry for this page, so that Back finds them.
  document.querySelectorAll(".playground").forEach((root, number) => {
    const lessons = root.dataset.lessons.split(" ").map((n) => window.playgroundLessons[n]);
    const titles = lessons.map((lesson) => lesson.title);
    const key = `playground-${number}`;
    const chosen = { ...history.state?.[key] };
    const save = () => history.replaceState({ ...history.state, [key]: chosen }, "");
    const place = element("div");
    const start = Math.max(titles.indexOf(chosen.expression), 0);
    const open = (n) => {
      chosen.expression = titles[n];
      save();
      showLesson(place, lessons[n], chosen, save);
    };
    if (lessons.length > 1) root.append(menu(titles, start, open));
    root.append(place);
    showLesson(place, lessons[start], chosen, save);
  });
})();
