from upwell import Metadata
from upwell.examples.shop import ComponentSpec, Shop, ShopSpec, operator


def shop(**images):
    components = {name: ComponentSpec(image=image) for name, image in images.items()}
    return Shop(metadata=Metadata(name="corner"), spec=ShopSpec(components=components))


async def open_mend_and_break(cluster):
    await cluster.run(operator)
    cluster.node.fail_pull("cart:typo")
    corner = await cluster.apply(shop(web="web:1", cart="cart:typo"))
    await cluster.until(corner, root_cause="ImagePullBackOff")

    await cluster.apply(shop(web="web:2"))
    await cluster.until(corner, ready=True)

    await cluster.apply(shop(web="web:2", till="cart:typo"))
    await cluster.until(corner, root_cause="ImagePullBackOff")


async def test_the_shop_ends_the_same_wherever_its_operator_dies(sweep):
    await sweep(open_mend_and_break, sample=2)
