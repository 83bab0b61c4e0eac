// The start of each equation or block of code on the page that has to scroll sideways.
() =>
  [...document.querySelectorAll("article div.math mjx-container, article pre")]
    .filter((node) => node.scrollWidth > node.clientWidth + 2)
    .map((node) => node.closest(".math")?.id || node.textContent.slice(0, 60));
