// Each block of code that scrolls sideways, and each equation that must shrink by over a quarter.
() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const scrolls = (node) => node.scrollWidth > node.clientWidth + 2;
  const isSqueezed = (svg) => svg.parentNode.clientWidth < 0.75 * svg.width.baseVal.value;
  const equations = all("article div.math mjx-container > svg").filter(isSqueezed);
  return [
    ...all("article pre").filter(scrolls).map((node) => node.textContent.slice(0, 60)),
    ...equations.map((svg) => svg.closest(".math").id || "an equation with no label"),
  ];
};
