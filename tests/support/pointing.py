"""Using a web page by mouse, keyboard and touch."""

from selenium.webdriver import ActionChains
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput


def find(place, selector):
    return place.find_element("css selector", selector)


def find_all(place, selector):
    return place.find_elements("css selector", selector)


def scroll_to(element):
    element.parent.execute_script(
        "arguments[0].scrollIntoView({block: 'center', behavior: 'instant'})", element
    )


def hover(element):
    scroll_to(element)
    ActionChains(element.parent, duration=0).move_to_element(element).perform()


def click(element):
    hover(element)
    ActionChains(element.parent).click().perform()


def tap(element):
    scroll_to(element)
    finger = PointerInput("touch", "finger")
    actions = ActionBuilder(element.parent, mouse=finger, duration=0)
    actions.pointer_action.move_to(element).pointer_down().pointer_up()
    actions.perform()


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()
